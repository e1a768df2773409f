# One row a GPU type; the fields are those of `Gpu` in api/installation.py.
# `labels` uses short names for the keys below. Label values come from public manifests.
keys:
  product: [nvidia.com/gpu.product]
  gke: [cloud.google.com/gke-accelerator]
  eks: [karpenter.k8s.aws/instance-gpu-name, eks.amazonaws.com/instance-gpu-name]
  aks: [karpenter.azure.com/sku-gpu-name]
  instance: [node.kubernetes.io/instance-type]
gpus:
  - {name: B200, memoryMib: 183359, capability: 10.0,
     labels: {product: [NVIDIA-B200], gke: [nvidia-b200], eks: [b200], aks: [B200]}}
  - {name: GB200, memoryMib: 189471, capability: 10.0, arch: arm64,
     labels: {product: [NVIDIA-GB200], gke: [nvidia-gb200], eks: [gb200], aks: [GB200]}}
  - {name: B300, memoryMib: 275040, capability: 10.3,
     labels: {product: [NVIDIA-B300-SXM6-AC, NVIDIA-B300-SXM6-PC], eks: [b300]}}
  - {name: GB300, memoryMib: 284208, capability: 10.3, arch: arm64,
     labels: {product: [NVIDIA-GB300], gke: [nvidia-gb300]}}
  - {name: H200, memoryMib: 143771, capability: 9.0,
     labels: {product: [NVIDIA-H200, NVIDIA-H200-NVL], gke: [nvidia-h200-141gb], eks: [h200],
              aks: [H200]}}
  - {name: H100, memoryMib: 81559, capability: 9.0,
     labels: {product: [NVIDIA-H100-80GB-HBM3], gke: [nvidia-h100-80gb, nvidia-h100-mega-80gb],
              eks: [h100], aks: [H100]}}
  - {name: H100-PCIe, memoryMib: 81559, capability: 9.0, labels: {product: [NVIDIA-H100-PCIe]}}
  - {name: H100-NVL, memoryMib: 95830, capability: 9.0, labels: {product: [NVIDIA-H100-NVL]}}
  # EKS and AKS call both A100 sizes by one name, which therefore promises only the smaller.
  - {name: A100-80GB, memoryMib: 81920, capability: 8.0,
     labels: {product: [NVIDIA-A100-SXM4-80GB, NVIDIA-A100-80GB-PCIe], gke: [nvidia-a100-80gb],
              instance: [p4de.24xlarge, Standard_ND96amsr_A100_v4, Standard_NC24ads_A100_v4,
                         Standard_NC48ads_A100_v4, Standard_NC96ads_A100_v4]}}
  - {name: A100-40GB, memoryMib: 40960, capability: 8.0,
     labels: {product: [NVIDIA-A100-SXM4-40GB, A100-SXM4-40GB, NVIDIA-A100-PCIE-40GB],
              gke: [nvidia-tesla-a100], eks: [a100], aks: [A100]}}
  - {name: L40S, memoryMib: 46068, capability: 8.9, labels: {product: [NVIDIA-L40S], eks: [l40s]}}
  - {name: L4, memoryMib: 23034, capability: 8.9,
     labels: {product: [NVIDIA-L4], gke: [nvidia-l4], eks: [l4]}}
  - {name: GB10, memoryMib: 122566, capability: 12.1, arch: arm64, unifiedMemory: true,
     labels: {product: [NVIDIA-GB10]}}
  - {name: RTX-PRO-6000, memoryMib: 97887, capability: 12.0,
     labels: {product: [NVIDIA-RTX-PRO-6000-Blackwell-Server-Edition,
                        NVIDIA-RTX-PRO-6000-Blackwell-Workstation-Edition,
                        NVIDIA-RTX-PRO-6000-Blackwell-Max-Q-Workstation-Edition],
              gke: [nvidia-rtx-pro-6000]}}
  - {name: B70, vendor: intel, memoryMib: 32656, resource: gpu.intel.com/xe,
     labels: {gpu.intel.com/device-id.0300-e223.present: ["true"]}}
  - {name: MI300X, vendor: amd, memoryMib: 196592, resource: amd.com/gpu,
     labels: {amd.com/gpu.product-name: [AMD_Instinct_MI300X_OAM, AMD_Instinct_MI300X_VF]}}
  - {name: cpu, vendor: cpu, resource: null}
