site_name: autoloop
strict: true
theme:
  name: readthedocs
  highlightjs: true
markdown_extensions:
  - toc:
      permalink: true
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - Getting started: index.md
  - Guides:
      - Migrating a NumPy loop: migrating.md
      - Derivatives, batching and sharding: transformations.md
      - From hand-written JAX: from-jax.md
      - From Numba: from-numba.md
      - The primitives: primitives.md
      - Writing an overload: overloads.md
      - Examples: examples.md
  - Reference:
      - What converts: converts.md
      - Supported functions: functions.md
      - Differences, refusals and limits: differences.md
      - Performance: performance.md
      - API: api.md
  - Architecture: architecture.md
