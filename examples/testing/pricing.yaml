input:
  stdin: {}

pipeline:
  processors:
    - python:
        function: pricing:add_total
        args:
          tax: ${TAX:0.2}

output:
  stdout: {}

tests:
  - name: adds the tax
    input_batch:
      - json_content: {id: 1, status: paid, items: [{price: 5.25, quantity: 2}]}
    output_batches:
      - - json_equals: {id: 1, total: 12.6}
