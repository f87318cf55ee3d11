/* SPDX-License-Identifier: Apache-2.0 */
/* The next step after a command that has recorded a profile. */
#ifndef VMM_CLI_PERF_HINT_H
#define VMM_CLI_PERF_HINT_H

/* Say how to read the profile in the directory @out, if it has one. */
void suggest_perf_report(const char *out);

#endif
