# SteerNet for live audio: `seldkit stream` reports each sound 0.2 s after it arrives.
base: steernet.yaml
model:
  name: steernet_causal
decode:
  threshold: 0.6  # on validation scenes, this was a little better than 0.5
