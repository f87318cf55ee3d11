# SPDX-License-Identifier: Apache-2.0
# VMs on Nomad clients that have vmm, /dev/kvm and the raw_exec driver:
#
#   nomad job run -var kernel=/srv/vmlinuz -var 'options=["--initrd", "/srv/initrd", "--spe"]' vmm.nomad.hcl
#   nomad alloc logs ALLOCATION                                 the guest's console
#   nomad alloc exec ALLOCATION vmm pins --api-sock api.sock
#
# A VM has its client's locked-memory limit, so give Nomad's own unit LimitMEMLOCK=.

variable "kernel" {
  description = "The guest's kernel, as a path on the clients"
  type        = string
}

variable "options" {
  description = "More options for vmm run"
  type        = list(string)
  default     = []
}

variable "count" {
  type    = number
  default = 2
}

variable "memory" {
  description = "Each guest's RAM in MiB"
  type        = number
  default     = 512
}

job "vmm" {
  group "vm" {
    count = var.count

    spread {
      attribute = "${node.unique.id}"
    }

    restart {
      attempts = 3
      interval = "10m"
      delay    = "2s"
    }

    task "vmm" {
      driver = "raw_exec"

      config {
        command = "vmm"
        args = concat([
          "run", "--kernel", var.kernel, "--memory", "${var.memory}M",
          "--api-sock", "api.sock", "--grace", "20s",
        ], var.options)
      }

      # SIGTERM asks the guest to shut down. Nomad has to wait longer than --grace.
      kill_signal  = "SIGTERM"
      kill_timeout = "30s"

      # vmm itself needs a few MiB, but up to 128 while `vmm profile` samples it.
      resources {
        cpu    = 500
        memory = var.memory + 128
      }
    }
  }
}
