site_name: jaxcluster
strict: true
use_directory_urls: false  # so that the site also opens from a folder
theme:
  name: readthedocs
  highlightjs: false
hooks: [scripts/manual.py]
markdown_extensions: [tables, pymdownx.superfences]
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
            show_signature_annotations: false
            filters: ["!^_"]
nav:
  - Start: index.md
  - tutorial.md
  - Guides:
      - training.md
      - curricula.md
      - sweeps.md
      - python.md
      - extending.md
      - pictures.md
      - traces.md
      - slurm.md
      - suspects.md
      - libraries.md
      - accelerators.md
      - clusters.md
      - fairness.md
  - Environments:
      - trust.md
      - trust-v1.md
      - sentinel.md
      - fleet.md
      - queue.md
      - dag.md
      - placement.md
      - health.md
      - autotune.md
  - Reference:
      - reference/core.md
      - reference/agents.md
      - reference/envs.md
      - reference/wrappers.md
      - reference/data.md
  - About:
      - performance.md
      - compatibility.md
      - architecture.md
