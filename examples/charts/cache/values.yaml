# The size of the volume.
storage: 1Gi
