#!/bin/sh
# SPDX-License-Identifier: Apache-2.0
# /init of the lab's guest: run /job, or else a shell, and power off.
export PATH=/usr/bin:/bin:/sbin HOME=/root

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /tmp
mount -t debugfs debugfs /sys/kernel/debug
modprobe -q arm_spe_pmu 2>/dev/null

if [ -x /job ]; then
	/job
elif [ -e /job ]; then
	sh /job
else
	setsid cttyhack sh
fi
# Setting the terminal's modes waits until its output has drained.
stty onlcr 2>/dev/null
poweroff -f
