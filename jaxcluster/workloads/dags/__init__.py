"""Jobs made of stages: TPC-H profiles, a JSON format, and a generator."""
