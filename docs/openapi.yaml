# SPDX-License-Identifier: Apache-2.0
openapi: 3.0.3
info:
  title: vmm
  version: 1.0.0
  description: >-
    HTTP on the Unix socket of --api-sock. The routes tagged "firecracker" are those of Firecracker's
    API; see fleets.md. An operation with x-time is refused at any other time. An operation with
    x-config-key is also that member of a configuration file. Unknown fields are refused, and null
    is the same as leaving one out.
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
      summary: The level of Firecracker's API, and after it the version of vmm
      responses:
        "200":
          description: The version
          content:
            application/json:
              schema:
                type: object
                properties:
                  firecracker_version: {type: string, example: 1.17.0+vmm.1.0.0}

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
          description: In the shape of a configuration file
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Configuration"}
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
      summary: Add a drive. Before the boot it replaces one with this ID; afterwards it needs hot-plug.
      x-config-key: drives
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Drive"}
      responses: *done
    patch:
      tags: [firecracker]
      summary: Give a drive another file or other limits, or read a vhost-user drive's size again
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
    delete:
      tags: [firecracker]
      summary: Remove the drive from a guest with hot-plug
      x-time: after boot
      requestBody:
        required: false
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Removal"}
      responses: *done

  /network-interfaces/{iface_id}:
    parameters:
      - {name: iface_id, in: path, required: true, schema: {$ref: "#/components/schemas/Id"}}
    put:
      tags: [firecracker]
      summary: Add an interface. Before the boot it replaces one with this ID; afterwards it needs hot-plug.
      x-config-key: network-interfaces
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Interface"}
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
    delete:
      tags: [firecracker]
      summary: Remove the interface from a guest with hot-plug
      x-time: after boot
      requestBody:
        required: false
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Removal"}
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
            schema: {$ref: "#/components/schemas/Vsock"}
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
                emit_id: {type: boolean, description: Put the instance's ID in each line}
                properties:
                  {type: object, additionalProperties: {type: string}, description: Put in each line}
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
      tags: [firecracker]
      summary: Add persistent memory. Before the boot it replaces that with this ID; afterwards it needs hot-plug.
      x-config-key: pmem
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Pmem"}
      responses: *done
    patch:
      tags: [firecracker]
      summary: Change the limits on its flushes
      x-time: after boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [id]
              properties:
                id: {type: string}
                rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
      responses: *done
    delete:
      tags: [firecracker]
      summary: Remove it from a guest with hot-plug
      x-time: after boot
      requestBody:
        required: false
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Removal"}
      responses: *done

  /hotplug/memory:
    get:
      tags: [firecracker]
      summary: How much memory is plugged
      responses:
        "200":
          description: The sizes
          content:
            application/json:
              schema: {$ref: "#/components/schemas/HotplugStatus"}
        "400": {$ref: "#/components/responses/Refused"}
    put:
      tags: [firecracker]
      summary: Let the guest have more memory while it runs
      x-time: before boot
      x-config-key: memory-hotplug
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/HotplugMemory"}
      responses: *done
    patch:
      tags: [firecracker]
      summary: Ask the guest to have this much plugged
      x-time: after boot
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [requested_size_mib]
              properties:
                requested_size_mib: {type: integer, minimum: 0, maximum: 2147483647}
      responses: *done

  /balloon/hinting/start:
    patch:
      tags: [firecracker]
      summary: Ask the guest for all its free pages, which the host takes back
      x-time: after boot
      requestBody:
        required: false
        content:
          application/json:
            schema:
              type: object
              properties:
                acknowledge_on_stop:
                  {type: boolean, default: true, description: Otherwise the guest holds them until the stop}
      responses: *done

  /balloon/hinting/stop:
    patch:
      tags: [firecracker]
      summary: Let the guest use those pages again
      x-time: after boot
      responses: *done

  /balloon/hinting/status:
    get:
      tags: [firecracker]
      summary: How far that has come
      x-time: after boot
      responses:
        "200":
          description: The last commands
          content:
            application/json:
              schema: {$ref: "#/components/schemas/HintingStatus"}
        "400": {$ref: "#/components/responses/Refused"}

  /serial:
    put:
      tags: [firecracker]
      summary: Where the console goes
      x-time: before boot
      x-config-key: serial
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                serial_out_path: {type: string, description: A file or a named pipe}
                rate_limiter: {$ref: "#/components/schemas/TokenBucket"}
      responses: *done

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
                on_signal:
                  type: boolean
                  description: >-
                    Sample a vCPU when a perf event signals its thread, and not on the timer; see
                    hardware-samples.md.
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

  /tasks:
    put:
      summary: Open a stream for reading the guest's tasks
      description: >-
        This is what `vmm tasks` uses. After the reply, the connection carries a private protocol
        that can change with each release. Programs should run `vmm tasks --json`.
      x-time: after boot
      responses:
        "200":
          description: The version of that protocol
          content:
            application/json:
              schema:
                type: object
                properties:
                  stream: {type: integer}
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
    Drive:
      type: object
      required: [drive_id, is_root_device]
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
        socket:
          type: string
          description: >-
            Of a vhost-user back end, in place of path_on_host. The drive then has no is_read_only,
            io_engine or rate_limiter.
    Interface:
      type: object
      required: [iface_id, host_dev_name]
      properties:
        iface_id: {type: string}
        host_dev_name: {type: string, description: "A tap that exists, or a macvtap, also as /dev/tapN"}
        guest_mac: {type: string, example: "06:00:ac:10:00:02"}
        mtu: {type: integer, minimum: 68, maximum: 65535}
        rx_rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
        tx_rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
    Vsock:
      type: object
      required: [guest_cid, uds_path]
      properties:
        guest_cid: {type: integer, format: int64, minimum: 0, maximum: 4294967294,
                    description: Less than 3 stands for 3}
        uds_path: {type: string, description: The socket is made at the boot}
        vsock_id: {type: string, description: Only a label}
    Pmem:
      type: object
      required: [id, path_on_host]
      properties:
        id: {type: string}
        path_on_host: {type: string, description: A writable file is lengthened to a multiple of 2 MiB}
        root_device: {type: boolean, default: false}
        read_only: {type: boolean, default: false}
        rate_limiter: {$ref: "#/components/schemas/RateLimiter"}
    Removal:
      type: object
      properties:
        force: {type: boolean, description: Even if the guest's driver has it and could lose data}
    HotplugMemory:
      type: object
      required: [total_size_mib]
      properties:
        total_size_mib: {type: integer, minimum: 128, maximum: 2147483647, description: Whole slots}
        slot_size_mib: {type: integer, minimum: 128, maximum: 1048576, default: 128}
        block_size_mib: {type: integer, minimum: 2, maximum: 1024, default: 2}
    HotplugStatus:
      type: object
      required: [total_size_mib, slot_size_mib, block_size_mib, plugged_size_mib, requested_size_mib]
      properties:
        total_size_mib: {type: integer}
        slot_size_mib: {type: integer}
        block_size_mib: {type: integer}
        plugged_size_mib: {type: integer}
        requested_size_mib: {type: integer}
    HintingStatus:
      type: object
      required: [host_cmd]
      properties:
        host_cmd: {type: integer, description: "0 at first, 1 after a run, and otherwise the run's ID"}
        guest_cmd: {type: integer, description: "The run that the guest is in, or 0 when it has finished"}
    Configuration:
      type: object
      required: [boot-source, machine-config]
      properties:
        boot-source: {type: object, additionalProperties: {type: string}}
        machine-config: {$ref: "#/components/schemas/Machine"}
        cpu-config: {type: object}
        drives: {type: array, items: {$ref: "#/components/schemas/Drive"}}
        pmem: {type: array, items: {$ref: "#/components/schemas/Pmem"}}
        network-interfaces: {type: array, items: {$ref: "#/components/schemas/Interface"}}
        vsock: {$ref: "#/components/schemas/Vsock"}
        balloon: {$ref: "#/components/schemas/Balloon"}
        memory-hotplug: {$ref: "#/components/schemas/HotplugMemory"}
        entropy: {type: object}
        mmds-config: {type: object}
        logger: {type: object}
        metrics: {type: object}
        options: {type: object, description: "What the command line gave, if it gave anything"}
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
        free_page_hinting: {type: boolean, default: false}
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
