/* SPDX-License-Identifier: Apache-2.0 */
/* What aim.c and its guest, arm64_aim.S, agree on. Each address is in a block of its own. */
#ifndef TESTS_GUESTS_AIM_H
#define TESTS_GUESTS_AIM_H

#define AIM_RAM	    0x80000000
#define AIM_MAILBOX 0x80400000
#define AIM_DECOY   0x80600000
#define AIM_TARGET  0x80800000

#define AIM_BUFFER_SIZE 0x1000
#define AIM_TARGET_SIZE 0x8000

/* The mailbox is a word, which goes through these values. */
#define AIM_READY 1
#define AIM_GO	  2
#define AIM_DONE  3

#endif
