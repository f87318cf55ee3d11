#!/bin/sh
# SPDX-License-Identifier: Apache-2.0
# What both profilers watch.
set -e
cd /tmp
sqlite3 :memory: "
	create table t(a integer primary key, b text);
	create index by_b on t(b);
	with recursive n(i) as (select 1 union all select i + 1 from n limit 20000)
	insert into t select i, printf('%x', i * 2654435761 % 1000003) from n"
python3 -S -c '
import time
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
end = time.time() + 3
while time.time() < end:
    sorted({str(i * fib(8)): i for i in range(300)}, key=lambda text: fib(len(text)))'
/work/threads 3
/work/prefork 2
for name in a b; do
	echo "int $name(int *p, int n) { int s = 0; while (n--) s += p[n] * n; return s; }" >$name.c
done
make -s -j2 CC=gcc CFLAGS=-O0 a.o b.o
