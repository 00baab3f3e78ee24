/*
 * privileges.c
 *		Check the caller's privileges, which the executor does not.
 */
#include "postgres.h"

#include "catalog/pg_namespace.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "compat.h"
#include "storage/storage.h"

/*
 * Raise an error unless the caller may use the table's schema, and is free of
 * row-level security on the table.
 */
void
target_check_access(const Target *target)
{
	Oid schema = RelationGetNamespace(target->open->rel);
	AclResult usage =
		compat_schema_aclcheck(schema, target->scope->caller, ACL_USAGE);

	if (usage != ACLCHECK_OK)
		aclcheck_error(usage, OBJECT_SCHEMA, get_namespace_name(schema));
	if (target->open->rel->rd_rel->relrowsecurity &&
		check_enable_rls(target->relid, target->scope->caller, true) ==
			RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot apply changes to table %s, because row-level security applies to role \"%s\"",
					   target_name(target),
					   GetUserNameFromId(target->scope->caller, false)),
				errhint("Use a role that bypasses row-level security."));
}

/* Does the caller hold one privilege on the whole table? */
bool
target_may(Target *target, AclMode mode)
{
	if (!(target->open->granted & mode))
		target->open->granted |=
			pg_class_aclmask(target->relid, target->scope->caller, mode,
							 ACLMASK_ANY);
	return target->open->granted & mode;
}

/*
 * Raise an error unless the caller holds one privilege on the whole table or on
 * the column, which may be ANY_COLUMN.
 */
void
target_require(Target *target, AclMode mode, int column)
{
	Oid caller = target->scope->caller;

	if (likely(target_may(target, mode)))
		return;
	if ((mode & ACL_ALL_RIGHTS_COLUMN) &&
		(column == ANY_COLUMN ?
			 pg_attribute_aclcheck_all(target->relid, caller, mode, ACLMASK_ANY) :
			 pg_attribute_aclcheck(target->relid, column + 1, caller, mode)) ==
			ACLCHECK_OK)
		return;
	aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE,
				   RelationGetRelationName(target->open->rel));
}

/* Let the caller do without a privilege, until the table is closed. */
void
target_waive(Target *target, AclMode mode)
{
	target->open->granted |= mode;
}
