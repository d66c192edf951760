# rp-connect-python run examples/objects/pillow.yaml
input:
  python:
    serializer: none
    script: |
      from PIL import Image

      def read():
          yield Message(Image.linear_gradient("L").resize((640, 480)), {"name": "linear"})
          yield Message(Image.radial_gradient("L").resize((300, 600)), {"name": "radial"})

pipeline:
  processors:
    - python:
        serializer: none
        script: |
          from PIL import ImageOps

          root = ImageOps.contain(this, (128, 128))

output:
  python:
    script: |
      path = f"{meta['name']}.png"
      this.save(path)
      print(path, this.size)

http:
  enabled: false

logger:
  level: WARN
