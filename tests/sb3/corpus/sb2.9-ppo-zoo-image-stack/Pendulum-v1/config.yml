!!python/object/apply:collections.OrderedDict
- - - frame_stack
    - 2
