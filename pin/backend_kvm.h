/* SPDX-License-Identifier: Apache-2.0 */
/* The back end for SPE: the pin ioctls of docs/host-abi.md. */
#ifndef PIN_BACKEND_KVM_H
#define PIN_BACKEND_KVM_H

#include "kvm/kvm.h"
#include "pin/backend.h"

struct pin_backend pin_backend_kvm(struct kvm_vm *vm);

/* Take away the hardware limit of a vCPU. Returns once it has left the guest. */
void pin_backend_kvm_revoke(const struct kvm_vm *vm, unsigned int vcpu_id);

#endif
