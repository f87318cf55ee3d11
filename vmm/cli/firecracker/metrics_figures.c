// SPDX-License-Identifier: Apache-2.0
#include "vmm/cli/firecracker/metrics_figures.h"

#include <stddef.h>

static const struct figure block_figures[] = {
	{ "activate_fails", "start_failures" },
	{ "cfg_fails", "config_faults" },
	{ "no_avail_buffer", "empty_kicks" },
	{ "event_fails", "failures" },
	{ "execute_fails", "errors" },
	{ "invalid_reqs_count", "malformed" },
	{ "flush_count", "flushes" },
	{ "queue_event_count", "kicks" },
	{ "rate_limiter_event_count", "alarms" },
	{ "update_count", "updates" },
	{ "update_fails", "update_failures" },
	{ "read_bytes", "read_bytes" },
	{ "write_bytes", "write_bytes" },
	{ "read_count", "reads" },
	{ "write_count", "writes" },
	{ "rate_limiter_throttled_events", "throttles" },
	{ "io_engine_throttled_events", "starvations" },
	{ "read_agg", "rx", true },
	{ "write_agg", "tx", true },
	{ NULL },
};

static const struct figure net_figures[] = {
	{ "activate_fails", "start_failures" },
	{ "cfg_fails", "config_faults" },
	{ "no_rx_avail_buffer", "starvations" },
	{ "no_tx_avail_buffer", "empty_kicks" },
	{ "event_fails", "failures" },
	{ "rx_queue_event_count", "rx_kicks" },
	{ "rx_event_rate_limiter_count", "rx_alarms" },
	{ "rx_rate_limiter_throttled", "rx_throttles" },
	{ "rx_tap_event_count", "link_events" },
	{ "rx_bytes_count", "rx_bytes" },
	{ "rx_packets_count", "rx_packets" },
	{ "rx_count", "rx_packets" },
	{ "rx_fails", "rx_errors" },
	{ "tap_read_fails", "rx_errors" },
	{ "tap_write_fails", "tx_errors" },
	{ "tx_bytes_count", "tx_bytes" },
	{ "tx_malformed_frames", "malformed" },
	{ "tx_fails", "tx_errors" },
	{ "tx_count", "tx_packets" },
	{ "tx_packets_count", "tx_packets" },
	{ "tx_queue_event_count", "tx_kicks" },
	{ "tx_rate_limiter_event_count", "tx_alarms" },
	{ "tx_rate_limiter_throttled", "tx_throttles" },
	{ "tx_spoofed_mac_count", "spoofed" },
	{ "tap_write_agg", "tx", true },
	{ NULL },
};

static const struct figure pmem_figures[] = {
	{ "activate_fails", "start_failures" },
	{ "cfg_fails", "config_faults" },
	{ "event_fails", "failures" },
	{ "queue_event_count", "kicks" },
	{ "rate_limiter_throttled_events", "throttles" },
	{ "rate_limiter_event_count", "alarms" },
	{ NULL },
};

static const struct figure vsock_figures[] = {
	{ "activate_fails", "start_failures" }, { "cfg_fails", "config_faults" },
	{ "rx_queue_event_count", "rx_kicks" }, { "tx_queue_event_count", "tx_kicks" },
	{ "rx_bytes_count", "rx_bytes" },	{ "tx_bytes_count", "tx_bytes" },
	{ "rx_packets_count", "rx_packets" },	{ "tx_packets_count", "tx_packets" },
	{ "conns_added", "connects" },		{ "conns_killed", "aborts" },
	{ "conns_removed", "closes" },		{ "tx_write_fails", "tx_errors" },
	{ "rx_read_fails", "rx_errors" },	{ NULL },
};

static const struct figure entropy_figures[] = {
	{ "activate_fails", "start_failures" },
	{ "entropy_event_fails", "failures" },
	{ "entropy_event_count", "requests" },
	{ "entropy_bytes", "bytes" },
	{ "entropy_rate_limiter_throttled", "throttles" },
	{ "rate_limiter_event_count", "alarms" },
	{ NULL },
};

static const struct figure balloon_figures[] = {
	{ "activate_fails", "start_failures" },
	{ "inflate_count", "inflates" },
	{ "deflate_count", "deflates" },
	{ "stats_updates_count", "statistics" },
	{ "event_fails", "failures" },
	{ "free_page_report_count", "reports" },
	{ "free_page_report_freed", "reported_bytes" },
	{ "free_page_hint_count", "hints" },
	{ "free_page_hint_freed", "hinted_bytes" },
	{ NULL },
};

static const struct figure hotplug_figures[] = {
	{ "activate_fails", "start_failures" },
	{ "queue_event_fails", "failures" },
	{ "queue_event_count", "kicks" },
	{ "plug_count", "plugs" },
	{ "plug_bytes", "plug_bytes" },
	{ "plug_fails", "plug_failures" },
	{ "unplug_count", "unplugs" },
	{ "unplug_bytes", "unplug_bytes" },
	{ "unplug_fails", "unplug_failures" },
	{ "unplug_all_count", "unplug_alls" },
	{ "state_count", "queries" },
	{ "state_fails", "query_failures" },
	{ NULL },
};

/* The service receives what the guest transmits. */
static const struct figure mmds_figures[] = {
	{ "rx_accepted", "metadata_tx_frames" }, { "rx_count", "metadata_tx_frames" },
	{ "tx_bytes", "metadata_rx_bytes" },	 { "tx_count", "metadata_rx_frames" },
	{ "tx_frames", "metadata_rx_frames" },	 { "connections_created", "connects" },
	{ "connections_destroyed", "closes" },	 { NULL },
};

static const struct figure uart_figures[] = {
	{ "error_count", "errors" },
	{ "missed_write_count", "dropped_bytes" },
	{ "read_count", "input_bytes" },
	{ "write_count", "bytes" },
	{ "rate_limiter_dropped_bytes", "limited_bytes" },
	{ NULL },
};

static const struct figure vcpu_figures[] = {
	{ "exit_io_in", "port_reads" },
	{ "exit_io_out", "port_writes" },
	{ "exit_mmio_read", "mmio_reads" },
	{ "exit_mmio_write", "mmio_writes" },
	{ "failures", "failures" },
	{ "exit_io_in_agg", "port_read", true },
	{ "exit_io_out_agg", "port_write", true },
	{ "exit_mmio_read_agg", "mmio_read", true },
	{ "exit_mmio_write_agg", "mmio_write", true },
	{ NULL },
};

static const struct figure i8042_figures[] = {
	{ "error_count", "overruns" },
	{ "missed_read_count", "empty_reads" },
	{ "missed_write_count", "unknown_commands" },
	{ "read_count", "reads" },
	{ "reset_count", "resets" },
	{ "write_count", "writes" },
	{ NULL },
};

static const struct figure rtc_figures[] = {
	{ "error_count", "strays" },
	{ "missed_read_count", "stray_reads" },
	{ "missed_write_count", "stray_writes" },
	{ NULL },
};

static const struct figure interrupt_figures[] = {
	{ "triggers", "sent" },
	{ "config_updates", "msi_changes" },
	{ NULL },
};

static const struct figure vhost_user_figures[] = {
	{ "activate_fails", "start_failures" },	   { "cfg_fails", "config_faults" },
	{ "init_time_us", "greeting_ns" },	   { "activate_time_us", "start_ns" },
	{ "config_change_time_us", "refresh_ns" }, { NULL },
};

const struct figure_group vhost_user_group = { "vhost_user_block", "disk", vhost_user_figures };

const struct figure_group figure_groups[] = {
	{ "balloon", "balloon", balloon_figures },
	{ "block", "disk", block_figures, "drives", "drive_id" },
	{ "entropy", "rng", entropy_figures },
	{ "i8042", "i8042", i8042_figures },
	{ "interrupts", "interrupts", interrupt_figures },
	{ "memory_hotplug", "hotmem", hotplug_figures },
	{ "mmds", "net", mmds_figures },
	{ "net", "net", net_figures, "network-interfaces", "iface_id" },
	{ "pmem", "pmem", pmem_figures, "pmem", "id" },
	{ "rtc", "rtc", rtc_figures },
	{ "uart", "console", uart_figures },
	{ "vcpu", "run", vcpu_figures },
	{ "vsock", "vsock", vsock_figures },
	{ NULL },
};
