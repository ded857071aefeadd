# SteerNet for live audio: `seldkit stream` reports each sound 0.2 s after it arrives.
base: steernet.yaml
model:
  name: steernet_causal
