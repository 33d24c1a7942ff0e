format: rlmodel-studio labels
format_version: 1
models:
- id: bdeb7ebae041f5633a9a53c499ea1ef50c21228650fbeadcf5acd12e184261ef
  found_in: sample/checkpoint_1
  name: Première
  aliases:
  - production
  tags:
  - '1.10'
  - 'no'
  star: true
  note: |-
    Two
    lines
  fingerprints:
  - 71f5b6e090a18d2f
