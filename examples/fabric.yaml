# A configuration for "weft dev --nodes 4": weft apply -f examples/fabric.yaml
join: listed

partitions:
  - name: storage

members:
  # n1 serves n2 and n3, which cannot talk to each other.
  - name: n1
    labels:
      zone: a
    partitions:
      default: full
      storage: full
  - name: n2
    partitions:
      storage: limited
  - name: n3
    partitions:
      storage: limited
  # n4 may forward for any pair.
  - name: n4
    relay: true
    labels:
      weft/role: relay
    partitions:
      default: full
      storage: full

links:
  require_encryption: true
