// SPDX-License-Identifier: Apache-2.0
#include "base/user.h"

#include <cap-ng.h>
#include <pwd.h>

#include "base/units.h"

#define BOTH_SETS (CAPNG_EFFECTIVE | CAPNG_PERMITTED)

struct identity {
	uint64_t uid, gid;
	bool has_groups; /* in the user database */
};

/* NAME, UID, or UID:GID, which needs no database and so works in a jail. */
static int find_user(const char *text, struct identity *user, struct error *err)
{
	struct passwd entry, *found = NULL;
	char buffer[4096], *end;

	user->uid = strtoull(text, &end, 10);
	if (end == text || (*end && *end != ':') || user->uid >= INT32_MAX)
		getpwnam_r(text, &entry, buffer, sizeof(buffer), &found);
	else if (!*end)
		getpwuid_r((uid_t)user->uid, &entry, buffer, sizeof(buffer), &found);
	else if (parse_count(end + 1, &user->gid, err) == 0 && user->gid < INT32_MAX)
		return 0;
	if (!found)
		return error_set(err, -ENOENT,
				 "--user: there is no user '%.64s'\ngive a name, or UID:GID", text);
	*user = (struct identity){ entry.pw_uid, entry.pw_gid, true };
	return 0;
}

int user_keep_only(const unsigned int *capabilities, size_t count, struct error *err)
{
	uint64_t held = 0;

	if (count && capng_get_caps_process() < 0)
		return error_errno(err, "cannot read this thread's capabilities");
	for (size_t i = 0; i < count; i++)
		held |= capng_have_capability(CAPNG_EFFECTIVE, capabilities[i]) == 1 ? BIT(i) : 0;
	capng_clear(CAPNG_SELECT_CAPS);
	for (size_t i = 0; i < count; i++) {
		if (held & BIT(i))
			capng_update(CAPNG_ADD, BOTH_SETS, capabilities[i]);
	}
	return 0;
}

int user_become(const char *name, const unsigned int *capabilities, size_t count, struct error *err)
{
	struct identity user = { 0 };
	int ret = find_user(name, &user, err);

	if (ret < 0 || (user.uid == getuid() && user.gid == getgid()))
		return ret;
	if (geteuid() != 0)
		return error_set(err, -EPERM,
				 "--user: only root can become another user\n"
				 "use sudo, or leave --user out");
	ret = user_keep_only(capabilities, count, err);
	if (ret == 0 &&
	    capng_change_id((int)user.uid, (int)user.gid,
			    user.has_groups ? CAPNG_INIT_SUPP_GRP : CAPNG_DROP_SUPP_GRP))
		return error_errno(err, "--user: cannot become %.64s", name);
	return ret;
}
