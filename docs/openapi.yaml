# SPDX-License-Identifier: Apache-2.0
openapi: 3.0.3
info:
  title: vmm
  version: 1.0.0
  description: >-
    HTTP on the Unix socket of --api-sock. The routes tagged "firecracker" are those of Firecracker's
    API; see fleets.md. An operation with x-time is refused at any other time. An operation with
    x-config-key is also that member of a configuration file. A field with x-unsupported is refused
    unless it has its default. Unknown fields are refused, and null is the same as leaving one out.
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

  /vm/config:
    get:
      tags: [firecracker]
      summary: The whole configuration
      responses:
        "200":
          description: In the shape of a configuration file. What the command line gave is under "options".
          content:
            application/json:
              schema: {type: object}
        "400": {$ref: "#/components/responses/Refused"}

  /actions:
    put:
      tags: [firecracker]
      summary: Boot, ask the guest to shut down, or write a line of metrics
      description: >-
        InstanceStart comes before the boot, and can be tried again if it fails. The others come
        after it.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [action_type]
              properties:
                action_type: {type: string, enum: [InstanceStart, SendCtrlAltDel, FlushMetrics]}
      responses: *done

  /machine-config:
    get:
      tags: [firecracker]
      summary: vCPUs and memory
      responses:
        "200":
          description: As they are, or would be at a boot
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Machine"}
        "400": {$ref: "#/components/responses/Refused"}
    put:
      tags: [firecracker]
      summary: Set them
      x-time: before boot
      x-config-key: machine-config
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Machine"
                - required: [vcpu_count, mem_size_mib]
      responses: *done
    patch:
      tags: [firecracker]
      summary: Change some of them
      x-time: before boot
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Machine"}
      responses: *done

  /boot-source:
    put:
      tags: [firecracker]
      summary: The kernel
      x-time: before boot
      x-config-key: boot-source
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [kernel_image_path]
              properties:
                kernel_image_path: {type: string}
                initrd_path: {type: string}
                boot_args:
                  type: string
                  description: >-
                    The whole command line. vmm.profile=pmu, spe, pebs or pebs-model turns that on if
                    the operator has granted it with --allow-profile; if not, the boot is refused.
      responses: *done

  /drives/{drive_id}:
    parameters:
      - {name: drive_id, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    put:
      tags: [firecracker]
      summary: Add a drive, or replace the one with this ID
      x-time: before boot
      x-config-key: drives
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [drive_id, path_on_host, is_root_device]
              properties:
                drive_id: {type: string}
                path_on_host: {type: string, description: A raw image or a block device}
                is_root_device: {type: boolean, description: It comes first and is named in root=}
                is_read_only: {type: boolean, default: false}
                partuuid: {type: string, description: The root's partition}
                cache_type: {type: string, enum: [Unsafe, Writeback], default: Writeback}
                io_engine:
                  type: string
                  enum: [Sync, Async]
                  description: Threads or io_uring. Without it, io_uring if the host has that.
                rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
                socket: {type: string, x-unsupported: true}
      responses: *done
    patch:
      tags: [firecracker]
      summary: Give a drive another file, or other limits
      x-time: after boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [drive_id]
              properties:
                drive_id: {type: string}
                path_on_host: {type: string}
                rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
      responses: *done

  /network-interfaces/{iface_id}:
    parameters:
      - {name: iface_id, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    put:
      tags: [firecracker]
      summary: Add an interface, or replace the one with this ID
      x-time: before boot
      x-config-key: network-interfaces
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [iface_id, host_dev_name]
              properties:
                iface_id: {type: string}
                host_dev_name: {type: string, description: A tap that exists}
                guest_mac: {type: string, example: "06:00:ac:10:00:02"}
                mtu: {type: integer, minimum: 68, maximum: 65535}
                rx_rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
                tx_rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
      responses: *done
    patch:
      tags: [firecracker]
      summary: Change its limits
      x-time: after boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [iface_id]
              properties:
                iface_id: {type: string}
                rx_rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
                tx_rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
      responses: *done

  /vsock:
    put:
      tags: [firecracker]
      summary: The vsock device
      x-time: before boot
      x-config-key: vsock
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [guest_cid, uds_path]
              properties:
                guest_cid: {type: integer, format: int64, minimum: 3, maximum: 4294967294}
                uds_path: {type: string, description: The socket is made at the boot}
                vsock_id: {type: string, description: Only a label}
      responses: *done

  /entropy:
    put:
      tags: [firecracker]
      summary: Give the guest the host's random numbers
      x-time: before boot
      x-config-key: entropy
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
      responses: *done

  /balloon:
    get:
      tags: [firecracker]
      summary: The balloon
      responses:
        "200":
          description: Its settings
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Balloon"}
        "400": {$ref: "#/components/responses/Refused"}
    put:
      tags: [firecracker]
      summary: Give the guest one
      x-time: before boot
      x-config-key: balloon
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Balloon"}
      responses: *done
    patch:
      tags: [firecracker]
      summary: Change its size
      x-time: after boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [amount_mib]
              properties:
                amount_mib: {type: integer, minimum: 0, maximum: 2147483647}
      responses: *done

  /balloon/statistics:
    get:
      tags: [firecracker]
      summary: How the guest uses its memory
      x-time: after boot
      responses:
        "200":
          description: The sizes of the balloon, and what the guest has reported
          content:
            application/json:
              schema: {$ref: "#/components/schemas/BalloonStatistics"}
        "400": {$ref: "#/components/responses/Refused"}
    patch:
      tags: [firecracker]
      summary: Change how often it is asked, but not to or from 0
      x-time: after boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [stats_polling_interval_s]
              properties:
                stats_polling_interval_s: {type: integer, minimum: 0, maximum: 65535}
      responses: *done

  /logger:
    put:
      tags: [firecracker]
      summary: The log. Fields that are left out keep their values.
      x-time: before boot
      x-config-key: logger
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                log_path: {type: string, description: A file or a named pipe}
                level: {type: string, description: "Off, Error, Warning, Info, Debug or Trace, in any case"}
                show_level: {type: boolean}
                show_log_origin: {type: boolean, description: Show the module}
                module: {type: string, description: Log only vmm or api_server}
      responses: *done

  /metrics:
    get:
      tags: [vmm]
      summary: Metrics for Prometheus
      responses:
        "200":
          description: Each counter of --stats, such as vmm_pin_bytes and vmm_pin_refusals_total
          content:
            text/plain:
              schema: {type: string}
        "400": {$ref: "#/components/responses/Refused"}
    put:
      tags: [firecracker]
      summary: Where lines of metrics go. It can be set once.
      x-time: before boot
      x-config-key: metrics
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [metrics_path]
              properties:
                metrics_path: {type: string, description: A file or a named pipe}
      responses: *done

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

  /profiling:
    get:
      tags: [vmm]
      summary: What the guest can profile with
      responses:
        "200":
          description: The settings. Sizes and durations are text, as they were given.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Profiling"}
        "400": {$ref: "#/components/responses/Refused"}
    put:
      tags: [vmm]
      summary: Set it. Fields that are left out keep their values.
      x-time: before boot
      x-config-key: profiling
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Profiling"}
      responses: *done
    patch:
      tags: [vmm]
      summary: Change the limit on pins. What is over it has been released by the reply.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [pin_limit]
              properties:
                pin_limit: {$ref: "#/components/schemas/Value"}
      responses: *done

  /pins:
    get:
      tags: [vmm]
      summary: What is pinned
      x-time: after boot
      responses:
        "200":
          description: The totals, and each window
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Pins"}
        "400": {$ref: "#/components/responses/Refused"}

  /cpu-config:
    put:
      tags: [firecracker]
      summary: Change the CPU that the guest is shown; see cpu-templates.md
      x-time: before boot
      x-config-key: cpu-config
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/CpuConfig"}
      responses: *done

  /pmem/{id}:
    parameters:
      - {name: id, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    put:
      tags: [unsupported]
      summary: Not supported
      x-config-key: pmem
      responses: &refused
        "400": {$ref: "#/components/responses/Refused"}
    patch:
      tags: [unsupported]
      summary: Not supported
      responses: *refused

  /hotplug/memory:
    get:
      tags: [unsupported]
      summary: Not supported
      responses: *refused
    put:
      tags: [unsupported]
      summary: Not supported
      x-config-key: memory-hotplug
      responses: *refused
    patch:
      tags: [unsupported]
      summary: Not supported
      responses: *refused

  /balloon/hinting/status:
    get:
      tags: [unsupported]
      summary: Not supported
      responses: *refused

  /balloon/hinting/start:
    patch:
      tags: [unsupported]
      summary: Not supported
      responses: *refused

  /balloon/hinting/stop:
    patch:
      tags: [unsupported]
      summary: Not supported
      responses: *refused

  /serial:
    put:
      tags: [unsupported]
      summary: Not supported
      responses: *refused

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

  /exec:
    put:
      tags: [vmm]
      summary: Get a ticket to run another command in a guest that has the built-in init
      description: >-
        This is what `vmm exec` uses; see commands.md. The ticket is a descriptor, which comes with
        the first byte of the answer as SCM_RIGHTS. Give it to `vmm_exec_create()` of libvmm.
      x-time: after boot
      responses:
        "204": {description: The ticket has been sent}
        "400": {$ref: "#/components/responses/Refused"}

  /profile:
    put:
      tags: [vmm]
      summary: Start to sample the vCPUs' stacks
      description: >-
        This is what `vmm profile` uses; see profiling.md. After a reply of 200, the connection
        carries the samples in a form that only the same release of vmm reads, and the profile ends
        when the connection does. It is refused while another profile runs, unless that one's client
        has been silent for 30 s.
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
          description: Where files with symbols may be
          content:
            application/json:
              schema:
                type: object
                properties:
                  stream: {type: integer, description: The version of what follows on the connection}
                  directory: {type: string, nullable: true, description: The VM's working directory}
                  kernel: {type: string, nullable: true}
                  command: {type: array, items: {type: string}}
                  trees:
                    description: Directories of the host that the guest has as its own
                    type: array
                    items:
                      type: object
                      properties:
                        guest: {type: string}
                        host: {type: string}
        "400": {$ref: "#/components/responses/Refused"}

  /dump:
    put:
      summary: Write the guest's memory and registers as an ELF core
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
      responses: *done

  /sysrq:
    put:
      summary: Press a SysRq key on the guest's serial console
      x-time: after boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [key]
              properties:
                key: {type: string, description: One letter or digit}
      responses: *done

  /nmi:
    put:
      summary: Send a vCPU a non-maskable interrupt, or on arm64 an SError
      x-time: after boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                vcpu: {type: integer, description: Its index. The default is 0.}
      responses: *done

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
                keep_disks:
                  type: boolean
                  description: Keep the contents of the writable disks in the file. The default is true, or false with stop.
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
                snapshot_type: {type: string, enum: [Full, Diff], default: Full}
                sync_snapshot_files: {type: boolean, default: true}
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
                    backend_type: {type: string, enum: [File, Uffd]}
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
                clock_realtime: {type: boolean, description: The guest's clocks move on either way}
                enable_diff_snapshots: {type: boolean, default: false, description: As the next}
                track_dirty_pages: {type: boolean, default: false}
                huge_pages: {type: string, enum: [Snapshot, None, Transparent, 2M], default: Snapshot}
      responses: *done

components:
  schemas:
    Id: {type: string, pattern: "^[A-Za-z0-9_]+$"}
    Value:
      description: As the option of the same name takes it, such as "8M", 8388608, "2s" or true
      oneOf: [{type: string}, {type: integer}, {type: boolean}]
    Machine:
      type: object
      properties:
        vcpu_count: {type: integer, minimum: 1, maximum: 32}
        mem_size_mib: {type: integer, minimum: 2, maximum: 2147483647, description: Rounded up to even}
        smt: {type: boolean, description: On x86-64 only. vcpu_count is then 1 or even.}
        huge_pages: {type: string, enum: [None, Transparent, 2M], default: None}
        track_dirty_pages: {type: boolean, default: false}
        cpu_template: {type: string, enum: [None, C3, T2, T2S, T2CL, T2A, V1N1], default: None}
    CpuConfig:
      type: object
      properties:
        kvm_capabilities: {type: array, items: {type: string}}
        cpuid_modifiers:
          type: array
          items:
            type: object
            required: [leaf, subleaf, modifiers]
            properties:
              leaf: {type: string}
              subleaf: {type: string}
              flags: {type: integer, minimum: 0, maximum: 4294967295}
              modifiers:
                type: array
                items:
                  type: object
                  required: [register, bitmap]
                  properties:
                    register: {type: string, enum: [eax, ebx, ecx, edx]}
                    bitmap: {type: string}
        msr_modifiers: &register_modifiers
          type: array
          items:
            type: object
            required: [addr, bitmap]
            properties:
              addr: {type: string}
              bitmap: {type: string}
        vcpu_features:
          type: array
          items:
            type: object
            required: [index, bitmap]
            properties:
              index: {type: integer, minimum: 0, description: Only 0 exists}
              bitmap: {type: string}
        reg_modifiers: *register_modifiers
    TokenBucket:
      type: object
      description: With a size or a refill_time of 0 there is no limit.
      required: [size, refill_time]
      properties:
        size: {type: integer, format: int64, minimum: 0}
        refill_time:
          {type: integer, format: int64, minimum: 0, maximum: 9223372036854, description: In ms}
        one_time_burst: {type: integer, format: int64, minimum: 0}
    RateLimiter:
      type: object
      description: In a PATCH, a bucket that is left out stays as it is.
      properties:
        bandwidth: {$ref: "#/components/schemas/TokenBucket"}
        ops: {$ref: "#/components/schemas/TokenBucket"}
    Balloon:
      type: object
      required: [amount_mib, deflate_on_oom]
      properties:
        amount_mib: {type: integer, minimum: 0, maximum: 2147483647}
        deflate_on_oom: {type: boolean}
        stats_polling_interval_s: {type: integer, minimum: 0, maximum: 65535, default: 0}
        free_page_reporting: {type: boolean, default: false}
        free_page_hinting: {type: boolean, default: false, x-unsupported: true}
    BalloonStatistics:
      type: object
      description: The others are the "memory." counters of devices.md.
      required: [target_pages, actual_pages, target_mib, actual_mib]
      properties:
        target_pages: {type: integer}
        actual_pages: {type: integer}
        target_mib: {type: integer}
        actual_mib: {type: integer}
      additionalProperties: {type: integer, format: int64}
    Profiling:
      type: object
      properties:
        pmu: {type: boolean}
        pmu_allow: {type: string, nullable: true, example: "cycles,0x20-0x2f"}
        spe: {type: boolean}
        pebs:
          description: true, false or "model"
          oneOf: [{type: string}, {type: integer}, {type: boolean}]
        pin: {type: string, enum: [on-demand, all, "off"]}
        pin_limit: {$ref: "#/components/schemas/Value"}
        pin_window: {$ref: "#/components/schemas/Value"}
        pin_idle: {$ref: "#/components/schemas/Value"}
    Pins:
      type: object
      properties:
        has_buffers: {type: boolean, description: Whether the guest has SPE or PEBS}
        bytes: {type: integer, format: int64}
        peak_bytes: {type: integer, format: int64}
        limit_bytes:
          type: integer
          format: int64
          nullable: true
          description: The lower of pin_limit and the locked-memory limit; null if there is neither
        refusals: {type: integer, format: int64}
        host:
          type: object
          description: Of all the VMs that share its budget, if it shares one
          properties:
            bytes: {type: integer, format: int64}
            limit_bytes: {type: integer, format: int64, nullable: true}
        pins:
          type: array
          items:
            type: object
            properties:
              vcpu: {type: integer}
              address: {type: string, description: Guest-virtual, example: "0xffff800080a00000"}
              size: {type: integer, format: int64, description: Of the window}
              bytes: {type: integer, format: int64, description: Of host memory with its page tables}
              active: {type: boolean, description: Whether the guest has the buffer enabled}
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
