# A kind cluster whose workers pose as GPU nodes. They have no GPUs: the end-to-end tests give
# them the extended resource through the API.
kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
name: modelrecipe
nodes:
  - role: control-plane
  - role: worker
    labels: {nvidia.com/gpu.product: NVIDIA-B200}
  - role: worker
    labels: {nvidia.com/gpu.product: NVIDIA-GB200}
  - role: worker
    labels: {nvidia.com/gpu.product: NVIDIA-H200}
