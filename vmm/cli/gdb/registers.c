// SPDX-License-Identifier: Apache-2.0
/* Registers for gdb. They have the library's names, and their numbers are the library's indices. */
#include <stdio.h>

#include "vmm/cli/gdb/session.h"

#define MAX_REGISTER_SIZE 16
#define SYSTEM_FEATURE	  "org.vmm.system"

/* gdb insists on the x87's tag word, which XSAVE has only in short. Its value is "unavailable". */
#define X87_TAGS "<reg name='ftag' bitsize='32' group='float' regnum='999'/>"

#define EFLAGS_TYPE                                                                    \
	"<flags id='eflags' size='4'><field name='CF' start='0' end='0'/>"             \
	"<field name='PF' start='2' end='2'/><field name='AF' start='4' end='4'/>"     \
	"<field name='ZF' start='6' end='6'/><field name='SF' start='7' end='7'/>"     \
	"<field name='TF' start='8' end='8'/><field name='IF' start='9' end='9'/>"     \
	"<field name='DF' start='10' end='10'/><field name='OF' start='11' end='11'/>" \
	"<field name='AC' start='18' end='18'/></flags>"

#define VECTOR_TYPE                                                                       \
	"<vector id='f32' type='ieee_single' count='4'/>"                                 \
	"<vector id='f64' type='ieee_double' count='2'/>"                                 \
	"<vector id='u8' type='uint8' count='16'/>"                                       \
	"<vector id='u32' type='uint32' count='4'/>"                                      \
	"<vector id='u64' type='uint64' count='2'/>"                                      \
	"<union id='vector'><field name='f32' type='f32'/><field name='f64' type='f64'/>" \
	"<field name='u8' type='u8'/><field name='u32' type='u32'/>"                      \
	"<field name='u64' type='u64'/><field name='u128' type='uint128'/></union>"

/* A feature has the registers from its first up to the next feature's. */
static const struct feature {
	const char *first, *name;
	const char *head;
	bool is_system; /* gdb must not put these back after it has called a function */
} features[] = {
	{ "x0", "org.gnu.gdb.aarch64.core", "" },
	{ "v0", "org.gnu.gdb.aarch64.fpu", VECTOR_TYPE },
	{ "pauth_dmask", "org.gnu.gdb.aarch64.pauth_v2", "", true },
	{ "sp_el0", SYSTEM_FEATURE, "", true },
	{ "rax", "org.gnu.gdb.i386.core", EFLAGS_TYPE X87_TAGS },
	{ "xmm0", "org.gnu.gdb.i386.sse", VECTOR_TYPE },
	{ "fs_base", "org.gnu.gdb.i386.segments", "" },
	{ "k_gs_base", SYSTEM_FEATURE, "", true },
};

static const char *pc_name(void)
{
	return vmm_register_size("rip") ? "rip" : "pc";
}

static const char *type_of(const char *name)
{
	if (strcmp(name, pc_name()) == 0)
		return "code_ptr";
	if (strcmp(name, "sp") == 0 || strcmp(name, "rsp") == 0 || strcmp(name, "rbp") == 0)
		return "data_ptr";
	if (strcmp(name, "eflags") == 0)
		return name;
	switch (vmm_register_size(name)) {
	case 16:
		return "vector";
	case 10:
		return "i387_ext";
	default:
		return "int";
	}
}

static void write_description(FILE *out)
{
	const struct feature *feature = NULL;
	const char *name;

	fprintf(out, "<?xml version='1.0'?><target><architecture>%s</architecture>",
		vmm_register_size("rip") ? "i386:x86-64" : "aarch64");
	for (size_t index = 0; (name = vmm_register_name(index)); index++) {
		for (size_t i = 0; i < ARRAY_SIZE(features); i++) {
			if (strcmp(features[i].first, name) != 0)
				continue;
			fprintf(out, "%s<feature name='%s'>%s", feature ? "</feature>" : "",
				features[i].name, features[i].head);
			feature = &features[i];
		}
		fprintf(out, "<reg name='%s' bitsize='%zu' type='%s' regnum='%zu'%s/>", name,
			8 * vmm_register_size(name), type_of(name), index,
			feature && feature->is_system ? " group='system' save-restore='no'" : "");
	}
	fputs("</feature></target>", out);
}

enum gdb_answer gdb_describe_target(struct gdb_session *session, const char *text)
{
	auto_free char *xml = NULL;
	uint64_t start, size;
	size_t whole = 0;
	FILE *out;

	if (!take_word(&text, "target.xml:") || !take_range(&text, &start, &size))
		return GDB_ERROR;
	out = open_memstream(&xml, &whole);
	if (!out)
		return GDB_ERROR;
	write_description(out);
	if (fclose(out) != 0 || start > whole)
		return GDB_ERROR;
	size = min_u64(min_u64(size, PACKET_MAX_SIZE - 1), whole - start);
	packet_add(&session->reply, "%c%.*s", start + size < whole ? 'm' : 'l', (int)size,
		   xml + start);
	return GDB_REPLY;
}

static bool add_register(struct gdb_session *session, const char *name)
{
	uint8_t value[MAX_REGISTER_SIZE];

	if (vmm_get_register(session->vm, session->vcpu, name, value, sizeof(value)) < 0)
		return false;
	packet_add_hex(&session->reply, value, vmm_register_size(name));
	return true;
}

/* Only those before the first wide one. gdb asks for each of the others when it needs it. */
enum gdb_answer gdb_read_registers(struct gdb_session *session, const char *text)
{
	for (size_t i = 0; vmm_register_size(vmm_register_name(i)) <= sizeof(uint64_t); i++) {
		if (!add_register(session, vmm_register_name(i)))
			return GDB_ERROR;
	}
	return GDB_REPLY;
}

enum gdb_answer gdb_read_register(struct gdb_session *session, const char *text)
{
	uint64_t index;

	if (!take_number(&text, &index))
		return GDB_ERROR;
	if (!vmm_register_name(index) || !add_register(session, vmm_register_name(index)))
		packet_add(&session->reply, "xxxxxxxx");
	return GDB_REPLY;
}

enum gdb_answer gdb_write_register(struct gdb_session *session, const char *text)
{
	uint8_t value[MAX_REGISTER_SIZE];
	const char *name;
	uint64_t index;

	if (!take_number(&text, &index) || !take_word(&text, "="))
		return GDB_ERROR;
	name = vmm_register_name(index);
	if (!name || !take_bytes(&text, value, vmm_register_size(name)) || *text ||
	    vmm_set_register(session->vm, session->vcpu, name, value, vmm_register_size(name)) < 0)
		return GDB_ERROR;
	return GDB_OK;
}

bool gdb_is_at(struct gdb_session *session, uint64_t address)
{
	uint64_t pc;

	return vmm_get_register(session->vm, session->vcpu, pc_name(), &pc, sizeof(pc)) == 0 &&
	       pc == address;
}
