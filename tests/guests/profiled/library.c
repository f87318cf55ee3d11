// SPDX-License-Identifier: Apache-2.0
/* A library whose names the unit tests look for. Only its full symbols have hidden(). */
int exported(int (*callback)(int));

__attribute__((noinline)) static int hidden(int (*callback)(int))
{
	return callback(1) + callback(2);
}

int exported(int (*callback)(int))
{
	return hidden(callback) + 1;
}
