# SPDX-License-Identifier: Apache-2.0
# The devices of the arm64-spe machine's QEMU (configure --with-devices-aarch64).
CONFIG_ARM_VIRT=y
CONFIG_VIRTIO_PCI=y
CONFIG_VIRTIO_SERIAL=y
