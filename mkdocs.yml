site_name: simplextune
site_description: Categorise a spreadsheet of texts on a laptop, from a few labels.
use_directory_urls: false # so that site/index.html opens without a server
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warnings: false }
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Categorising a spreadsheet:
      - install.md
      - Tutorial: tutorial.md
      - page.md
      - llm.md
      - cli.md
      - files.md
      - labels.md
      - output.md
      - report.md
      - Audits: audit.md
      - accuracy.md
      - limits.md
  - Python and production:
      - Estimators: api.md
      - reference.md
      - recipes.md
      - backbones.md
      - attach.md
      - generation.md
      - export.md
      - runtime.md
      - serving.md
      - hub.md
      - format.md
      - speed.md
      - setfit.md
  - Research:
      - method.md
      - papers.md
      - bench.md
      - analysis.md
  - Contributing:
      - Getting started: contributing.md
      - architecture.md
      - changelog.md
