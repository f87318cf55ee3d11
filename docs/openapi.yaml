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

  /mmds/config:
    put:
      tags: [firecracker]
      summary: Let network interfaces reach the metadata service; see metadata.md
      x-time: before boot
      x-config-key: mmds-config
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [network_interfaces]
              properties:
                network_interfaces: {type: array, items: {type: string}}
                version: {type: string, enum: [V1, V2], default: V1}
                ipv4_address: {type: string, default: 169.254.169.254}
                imds_compat: {type: boolean, default: false}
      responses: *done

  /mmds:
    get:
      tags: [firecracker]
      summary: The metadata
      responses:
        "200":
          description: What has been put, or {}
          content: &any-json
            application/json:
              schema: {}
    put:
      tags: [firecracker]
      summary: Replace the metadata
      requestBody: {required: true, content: *any-json}
      responses: &stored
        "204": {description: Done}
        "400": {$ref: "#/components/responses/Refused"}
        "413": {$ref: "#/components/responses/Refused"}
    patch:
      tags: [firecracker]
      summary: Merge into the metadata, by RFC 7396
      requestBody: {required: true, content: *any-json}
      responses: *stored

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

  /profile:
    put:
      tags: [vmm]
      summary: Start to sample the vCPUs' stacks
      description: >-
        This is what `vmm profile` uses; see profiling.md. It is refused while another profile runs,
        unless that one's samples have not been taken for 5 s. After 60 s of that, sampling stops.
      x-time: after boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                frequency: {type: integer, minimum: 1, maximum: 1000, default: 99}
      responses:
        "200":
          description: The profile's ID, and where files with symbols may be
          content:
            application/json:
              schema:
                type: object
                properties:
                  id: {type: integer}
                  directory: {type: string, nullable: true, description: The VM's working directory}
                  kernel: {type: string, nullable: true}
                  command: {type: array, items: {type: string}}
        "400": {$ref: "#/components/responses/Refused"}
    patch:
      tags: [vmm]
      summary: Take the samples since the last such request, and perhaps stop
      x-time: after boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [id]
              properties:
                id: {type: integer, minimum: 1}
                stop: {type: boolean}
      responses:
        "200":
          description: The samples, counted by stack. Addresses and hashes are like "0x401000".
          content:
            application/json:
              schema:
                type: object
                properties:
                  frequency: {type: integer}
                  start_time_ms: {type: integer, description: Since 1970}
                  shortened: {type: integer, description: Samples that lost frames to the memory limit}
                  banners:
                    description: Where the kernel may have linux_banner, which gives its KASLR offset
                    type: array
                    items: {type: string}
                  places:
                    type: array
                    items:
                      type: object
                      properties:
                        address: {type: string, description: "The PC, or the last byte of a call"}
                        code: {type: string, description: A hash by which vmm finds user code in its file}
                        function: {type: string, description: If the guest's kernel knows it}
                        file: {type: string}
                  stacks:
                    type: array
                    items:
                      type: object
                      properties:
                        count: {type: integer}
                        vcpu: {type: integer}
                        mode: {type: string, enum: [user, kernel, idle]}
                        address_space: {type: string}
                        places:
                          description: Indices in places, from the PC outward
                          type: array
                          items: {type: integer}
                        has_link:
                          description: The second is a caller only if it is in another function than the first
                          type: boolean
                  timeline:
                    description: Of the whole profile. Each array has a number for each interval.
                    type: object
                    properties:
                      duration_ns: {type: integer}
                      interval_ns: {type: integer}
                      user: &track {type: array, items: {type: integer}}
                      kernel: *track
                      idle: *track
                      pins: *track
                      slides: *track
                      refusals: *track
                      pinned_bytes: *track
        "400": {$ref: "#/components/responses/Refused"}

  /snapshot:
    put:
      summary: Save the VM in one file, whether it is running or paused
      x-time: after boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [path]
              properties:
                path: {type: string}
                stop: {type: boolean, description: Stop the VM once it has been saved}
      responses: *done

  /snapshot/create:
    put:
      tags: [firecracker]
      summary: Save a paused VM, in vmm's own format
      x-time: after boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [snapshot_path, mem_file_path]
              properties:
                snapshot_path: {type: string}
                mem_file_path: {type: string}
                snapshot_type: {type: string, enum: [Full, Diff], description: Diff is refused}
      responses: *done

  /snapshot/load:
    put:
      tags: [firecracker]
      summary: Start from a snapshot, in a process that has been told of no guest
      x-time: before boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [snapshot_path]
              properties:
                snapshot_path: {type: string}
                mem_file_path: {type: string, description: Give either this or mem_backend}
                mem_backend:
                  type: object
                  required: [backend_type, backend_path]
                  properties:
                    backend_type: {type: string, enum: [File, Uffd], description: Uffd is refused}
                    backend_path: {type: string}
                resume_vm: {type: boolean, description: Otherwise it starts paused}
                network_overrides:
                  type: array
                  items:
                    type: object
                    required: [iface_id, host_dev_name]
                    properties:
                      iface_id: {type: string}
                      host_dev_name: {type: string}
                vsock_override:
                  type: object
                  required: [uds_path]
                  properties:
                    uds_path: {type: string}
                enable_diff_snapshots: {type: boolean, description: Only false}
                track_dirty_pages: {type: boolean, description: Only false}
      responses: *done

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
