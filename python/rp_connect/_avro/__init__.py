"""Avro, by the rules of connectors/registry/internal/avro. tests/unit/avro_cases.json holds both to them.

fastavro cannot be held to them: it takes the first branch of a union that fits, reads a negative index from the
end, and has no bound on what a few bytes may decode to. So each schema is compiled to nested functions here.
"""
