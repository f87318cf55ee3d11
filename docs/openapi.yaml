# SPDX-License-Identifier: Apache-2.0
openapi: 3.0.3
info:
  title: vmm
  version: 1.0.0
  description: >-
    HTTP on the Unix socket of --api-sock. The routes tagged "firecracker" are those of Firecracker's
    API; see fleets.md. An operation with x-time is refused at any other time. An operation with
    x-config-key is also that member of a configuration file. Unknown fields are refused, and null
    is the same as leaving a field out.
servers:
  - url: http://localhost

paths:
  /:
    get:
      tags: [firecracker]
      summary: What this is, and whether the guest runs
      responses:
        "200":
          description: The instance
          content:
            application/json:
              schema:
                type: object
                properties:
                  id: {type: string}
                  state: {type: string, enum: [Not started, Running, Paused]}
                  vmm_version: {type: string}
                  app_name: {type: string}

  /version:
    get:
      tags: [firecracker]
      summary: The version of vmm
      responses:
        "200":
          description: The version
          content:
            application/json:
              schema:
                type: object
                properties:
                  firecracker_version: {type: string}

  /vm:
    patch:
      tags: [firecracker]
      summary: Pause or resume the vCPUs
      x-time: after boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [state]
              properties:
                state: {type: string, enum: [Paused, Resumed]}
      responses: &done
        "204": {description: Done}
        "400": {$ref: "#/components/responses/Refused"}

  /stat:
    get:
      tags: [vmm]
      summary: Running totals, whose differences vmm stat shows
      x-time: after boot
      responses:
        "200":
          description: The totals since the guest started
          content:
            application/json:
              schema:
                type: object
                properties:
                  vcpus:
                    type: array
                    description: Empty once the VM is stopping
                    items:
                      type: object
                      properties:
                        thread: {type: integer, description: "Its ID, in the VM's PID namespace"}
                        cpu_ns: {type: integer}
                        has_pmu: {type: boolean}
                        kvm:
                          type: object
                          description: KVM's binary statistics, by the host kernel's names
                          additionalProperties: {type: integer}
                  cpu_ns: {type: integer, description: Of the whole process}
                  counters:
                    type: object
                    description: The groups of --stats, with disk0, net0 and so on for their sums
                    additionalProperties:
                      type: object
                      additionalProperties: {type: integer}
        "400": {$ref: "#/components/responses/Refused"}

components:
  responses:
    Refused:
      description: The request is wrong, comes at the wrong time, or has failed
      content:
        application/json:
          schema:
            type: object
            properties:
              fault_message:
                type: string
                description: What failed and why. A second line may say what to do.
