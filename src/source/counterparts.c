/*
 * counterparts.c
 *		Decide which table or type here stands for each of the source's, and in
 *		which order they are seen to.
 *
 * A target stays with its source table's OID, except that a name which passes
 * from one table to another takes its target along.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "apply/route.h"
#include "source/mirror.h"
#include "target/target.h"

/* Far above any column number. */
#define UNMATCHED_COLUMNS 100000

/* Ranks.  A table's depth among partitions counts too. */
#define RANK_DROPPED_ENUM (-3000)
#define RANK_ENUM (-2000)
#define RANK_LEAVING (-1000)

static void
index_followed(Mirror *mirror, Definition *definition)
{
	id_map_put(&mirror->followed, definition->oid, definition);
	if (OidIsValid(definition->target))
		id_map_put(&mirror->claims, definition->target, definition);
}

/* Read what a stream has followed, into the current memory context. */
Mirror
mirror_begin(const Stream *stream, const Reading *reading, Follower *follower)
{
	Mirror mirror = {pstrdup(stream->name),
					 reading,
					 follower,
					 CurrentMemoryContext,
					 follower == NULL ||
						 !record_header_read(stream->name).exists,
					 definitions_by_oid(reading->definitions),
					 {CurrentMemoryContext},
					 {CurrentMemoryContext}};

	foreach_ptr (Definition, definition, definitions_read(stream->name))
	{
		index_followed(&mirror, definition);
		mirror.followed_oids =
			lappend_oid(mirror.followed_oids, definition->oid);
		foreach_ptr (DdlItem, item, definition->items)
			if (definition->numbered_target != definition->target)
				item->target_number = 0;
	}
	return mirror;
}

/* Replace what is stored for an object; with NULL, forget it. */
void
mirror_store(Mirror *mirror, Oid oid, const Definition *definition)
{
	const Definition *old = id_map_get(&mirror->followed, oid);

	if (old)
		definition_delete(mirror->stream, old);
	if (definition)
		definition_insert(mirror->stream, definition);
	if (old && id_map_get(&mirror->claims, old->target) == old)
		id_map_put(&mirror->claims, old->target, NULL);
	id_map_put(&mirror->followed, oid, NULL);
	if (definition)
		index_followed(mirror, palloc_copy(*definition));
}

/* Copy what was followed of one table, as if it had been of another. */
static Definition *
handed_to(const Mirror *mirror, const Definition *old, Oid oid)
{
	const Definition *heir = id_map_get(&mirror->current, oid);
	Definition *copy = palloc_copy(*old);

	copy->oid = oid;
	copy->fingerprint = "exchanged";
	copy->items = NIL;
	foreach_ptr (const DdlItem, item, old->items)
	{
		const DdlItem *column = item_is_of_column(item) ?
									item_find(old, ITEM_COLUMN, item->id) :
									NULL;
		const DdlItem *namesake =
			column ? item_named(heir, ITEM_COLUMN, column->name) : NULL;
		DdlItem *renumbered = palloc_copy(*item);

		/* No column can be made a generated one. */
		if (namesake && (item_find(old, ITEM_GENERATED, column->id) ||
						 !item_find(heir, ITEM_GENERATED, namesake->id)))
			renumbered->id = namesake->id;
		else if (column)
			renumbered->id += UNMATCHED_COLUMNS;
		copy->items = lappend(copy->items, renumbered);
	}
	return copy;
}

static bool
is_plain_table(const Definition *definition)
{
	return definition->kind == DEFINITION_TABLE &&
		   !OidIsValid(definition->parent);
}

/* Is a table to take over the target of the one that had its name? */
static bool
succeeds(const Mirror *mirror, const Stream *stream, const Definition *after,
		 const Definition *holder)
{
	if (holder == NULL || holder->oid == after->oid ||
		!table_names_equal(holder->name, after->name))
		return false;
	if (mirror->follower == NULL)
		return true;

	/* Loading an empty table would remove the very rows that are to be kept. */
	return is_plain_table(after) && is_plain_table(holder) &&
		   !(after->is_empty && !definition_is_dormant(holder) &&
			 id_map_get(&mirror->followed, after->oid) == NULL &&
			 option_choice(&stream->options, OPT_ON_DROP) == CHOICE_KEEP);
}

/*
 * Let the tables that have swapped names swap targets.  Returns the OIDs of the
 * source tables that have got another's.
 */
List *
mirror_exchange_namesakes(Mirror *mirror)
{
	const Stream *stream = stream_get(mirror->stream);
	List *exchanged = NIL;

	foreach_ptr (const Definition, after, mirror->reading->definitions)
	{
		const Definition *holder;
		const Definition *own = id_map_get(&mirror->followed, after->oid);

		if (!after->has_items || !after->is_published ||
			after->kind == DEFINITION_ENUM)
			continue;
		holder = id_map_get(&mirror->claims, route_by_name(stream, after->name));
		if (!succeeds(mirror, stream, after, holder))
			continue;
		mirror_store(mirror, holder->oid, NULL);
		mirror_store(mirror, after->oid, handed_to(mirror, holder, after->oid));
		exchanged = list_append_unique_oid(exchanged, after->oid);
		if (own == NULL || !OidIsValid(own->target))
			continue;
		mirror_store(mirror, holder->oid, handed_to(mirror, own, holder->oid));
		exchanged = list_append_unique_oid(exchanged, holder->oid);
	}
	return exchanged;
}

static int
depth_in(const IdMap *definitions, const Definition *definition)
{
	const Definition *parent = id_map_get(definitions, definition->parent);

	check_stack_depth();
	return parent ? 1 + depth_in(definitions, parent) : 0;
}

/*
 * Enums come first, then the tables that free names and bounds, partitions first.
 * In the rest, parents come before partitions, and new tables after old ones.
 */
static int
rank_of(const Mirror *mirror, const Definition *before, const Definition *after)
{
	if ((after ? after : before)->kind == DEFINITION_ENUM)
		return after ? RANK_ENUM + (before == NULL) : RANK_DROPPED_ENUM;
	if (after == NULL || (before && OidIsValid(before->parent) &&
						  before->parent != after->parent))
		return RANK_LEAVING - depth_in(&mirror->followed, before);
	return 2 * depth_in(&mirror->current, after) +
		   !OidIsValid(
			   before ? before->target :
						route_by_name(stream_get(mirror->stream), after->name));
}

static int
compare_subjects(const ListCell *a, const ListCell *b)
{
	const Subject *first = lfirst(a);
	const Subject *second = lfirst(b);

	if (first->rank != second->rank)
		return first->rank < second->rank ? -1 : 1;
	return (first->oid > second->oid) - (first->oid < second->oid);
}

/* List the Subjects of a reading, in order. */
List *
mirror_subjects(Mirror *mirror)
{
	List *oids = NIL;
	List *subjects = NIL;

	foreach_ptr (const Definition, after, mirror->reading->definitions)
		if (after->has_items)
			oids = lappend_oid(oids, after->oid);
	foreach_oid (oid, mirror->followed_oids)
		if (id_map_get(&mirror->followed, oid) &&
			!id_map_get(&mirror->current, oid))
			oids = lappend_oid(oids, oid);
	foreach_oid (oid, oids)
	{
		Subject subject = {mirror, oid, id_map_get(&mirror->current, oid)};

		subject.is_enum =
			((const Definition *) (subject.after ?
									   subject.after :
									   id_map_get(&mirror->followed, oid)))
				->kind == DEFINITION_ENUM;
		subject.rank =
			rank_of(mirror, id_map_get(&mirror->followed, oid), subject.after);
		subjects = lappend(subjects, palloc_copy(subject));
	}
	list_sort(subjects, compare_subjects);
	return subjects;
}

/* The table here that has a source table's rows: its target, or an ancestor's. */
Oid
mirror_holder_of(const Mirror *mirror, const Definition *definition)
{
	check_stack_depth();
	if (definition == NULL)
		return InvalidOid;
	if (get_rel_relkind(definition->target) != '\0')
		return definition->target;
	return mirror_holder_of(mirror,
							id_map_get(&mirror->followed, definition->parent));
}

/* Has a table here partitions that stand for none of the source's? */
bool
has_own_partitions(const Mirror *mirror, Oid relid)
{
	foreach_oid (partition, find_inheritance_children(relid, NoLock))
		if (id_map_get(&mirror->claims, partition) == NULL)
			return true;
	return false;
}

/* The parent, as followed, if its target is or will be partitioned as it is. */
static const Definition *
mirrored_parent(const Subject *subject)
{
	const Mirror *mirror = subject->mirror;
	const Definition *parent =
		id_map_get(&mirror->followed, subject->after->parent);
	const DdlItem *key = item_find(parent, ITEM_PARTITION_KEY, 0);
	const Definition *due = id_map_get(&mirror->current, subject->after->parent);
	const DdlItem *local;

	if (parent == NULL && due && due->has_items)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("its partitioned table has not been followed yet"));
	if (parent == NULL || subject->is_unmirrored)
		return NULL;
	if (!OidIsValid(parent->target))
		return parent->is_open || parent->is_blocked ? parent : NULL;
	if (get_rel_relkind(parent->target) != RELKIND_PARTITIONED_TABLE ||
		(mirror->follower == NULL && has_own_partitions(mirror, parent->target)))
		return NULL;
	local = item_find(describe_local(parent->target), ITEM_PARTITION_KEY, 0);
	return key && local && strcmp(key->text, local->text) == 0 ? parent : NULL;
}

/* Do the partitions of a table that has no target have targets of their own? */
static bool
is_bypassed(const Mirror *mirror, const Stream *stream, const Definition *table)
{
	foreach_ptr (const Definition, other,
				 table->kind == DEFINITION_PARTITIONED ?
					 mirror->reading->definitions :
					 NIL)
		if (other->parent == table->oid &&
			OidIsValid(route_by_name(stream, other->name)))
			return true;
	return false;
}

static bool
is_to_be_created(const Subject *subject, const Alteration *alteration)
{
	const Mirror *mirror = subject->mirror;
	const Definition *after = subject->after;

	if (after->kind == DEFINITION_ENUM || alteration->parent)
		return true;
	return option_choice(&alteration->stream->options, OPT_UNKNOWN_TABLES) ==
			   CHOICE_ERROR &&
		   !OidIsValid(mirror_holder_of(mirror, id_map_get(&mirror->followed,
														   after->parent))) &&
		   !is_bypassed(mirror, alteration->stream, after);
}

/* The target that an object has had, if its old name or its new one still leads there. */
static Oid
lasting_target(const Stream *stream, const Definition *before,
			   const Definition *after)
{
	if (before == NULL)
		return InvalidOid;
	if (before->kind == DEFINITION_ENUM)
	{
		Oid type = enum_target(stream, before->name);

		return OidIsValid(type) || after == NULL ?
				   type :
				   enum_target(stream, after->name);
	}
	return route_by_name(stream, before->name) == before->target ||
				   (after &&
					route_by_name(stream, after->name) == before->target) ?
			   before->target :
			   InvalidOid;
}

/* A table whose name differs in case is no namesake, if it is another's target. */
static Oid
namesake_of(const Subject *subject, const Stream *stream)
{
	const Definition *after = subject->after;
	const Definition *claimant;
	Oid relid;

	if (subject->is_enum)
		return enum_target(stream, after->name);
	relid = route_by_name(stream, after->name);
	claimant = id_map_get(&subject->mirror->claims, relid);
	if (claimant && claimant->oid != after->oid &&
		strcmp(claimant->name.name, after->name.name) != 0 &&
		strcmp(claimant->name.name, get_rel_name(relid)) == 0)
		return InvalidOid;
	return relid;
}

/* May a source table that had no target take the table here that has its name? */
static bool
may_adopt(const Subject *subject, const Stream *stream, Oid relid)
{
	const Mirror *mirror = subject->mirror;
	const Definition *claimant = id_map_get(&mirror->claims, relid);
	Options options;

	if (subject->after->kind == DEFINITION_ENUM || mirror->follower == NULL)
		return true;
	if (claimant && !definition_is_dormant(claimant))
		return false;
	stream_table_options(stream, relid, &options);
	return mirror->adopts_any || options.value[OPT_SOURCE] ||
		   table_owner_of(relid) == stream_table_owner(stream);
}

/* A table that is adopted is taken to have all that the source's has, but for columns. */
static const Definition *
as_adopted(const Subject *subject, const Stream *stream, Oid relid)
{
	Definition *adopted = palloc_copy(*subject->after);
	List *names;
	Options options;

	if (subject->is_enum || !stream_applies_ddl(stream) ||
		get_rel_relispartition(relid))
		return adopted;
	names = column_names_by_number(relid);
	stream_table_options(stream, relid, &options);
	if (option_choice(&options, OPT_UNKNOWN_COLUMNS) != CHOICE_ERROR)
		return adopted;
	adopted->items = NIL;
	foreach_ptr (DdlItem, item, subject->after->items)
		if (item->kind != ITEM_COLUMN || match_name(item->name, names) >= 0 ||
			options_leave_out(&options, item->name) ||
			options_read_column(&options, item->name))
			adopted->items = lappend(adopted->items, item);
	return adopted;
}

/* Plan for a subject.  Returns NULL if it has no target, and is to get none. */
DdlPlan *
subject_plan(Subject *subject)
{
	const Stream *stream = stream_get(subject->mirror->stream);
	const Definition *before =
		id_map_get(&subject->mirror->followed, subject->oid);
	const Definition *after = subject->after;
	const Definition *parent = NULL;
	Oid target = lasting_target(stream, before, after);
	Alteration alteration;

	if (!OidIsValid(target))
	{
		if (after == NULL || !after->is_published)
			return NULL;
		target = namesake_of(subject, stream);
		if (OidIsValid(target) && !may_adopt(subject, stream, target))
			target = InvalidOid;
		before = OidIsValid(target) ? as_adopted(subject, stream, target) : NULL;
	}

	/* Describing the parent takes a lock, so do that only for a table that moves. */
	if (after && after->is_published && OidIsValid(after->parent) &&
		(before == NULL || before->parent != after->parent ||
		 !bounds_are_equal(before, after)))
		parent = mirrored_parent(subject);
	alteration =
		(Alteration){stream, before, after, parent, target, subject->force};
	if (alteration.before == NULL && !is_to_be_created(subject, &alteration) &&
		!OidIsValid(namesake_of(subject, stream)))
		return NULL;
	return subject->is_enum ? plan_enum_change(&alteration) :
							  plan_table_change(&alteration);
}

/* Raise an error if following a table would take or give up the wrong one here. */
void
subject_check_claim(const Subject *subject)
{
	const Mirror *mirror = subject->mirror;
	const Alteration *alteration = &subject->plan->of;
	const Definition *after = subject->after;
	Oid namesake = after ? namesake_of(subject, alteration->stream) : InvalidOid;

	if (!OidIsValid(alteration->target) && OidIsValid(namesake))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("table %s is here already, and is not this table's target",
					   qualified_name(namesake)),
				errhint("Rename it. Or, only if its rows are to be replaced by the source's: ALTER TABLE %s OWNER TO %s;",
						qualified_name(namesake),
						quote_identifier(option_text(&alteration->stream->options,
													 OPT_TABLE_OWNER))));
	if (after && after->is_published &&
		list_member_oid(mirror->reading->shadowed, after->oid))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg(
					"its former name has passed to a table that is not published"),
				errhint(
					"If that table is to replace it, add that to the publication. Otherwise run the statements."));
	foreach_oid (type, after ? after->enums : NIL)
	{
		const Definition *used = id_map_get(&mirror->followed, type);

		if (used && used->is_blocked)
			ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("a change to its type %s is blocked",
						   quote_qualified_identifier(used->name.schema,
													  used->name.name)));
	}
	foreach_oid (partition,
				 after == NULL &&
						 alteration->before->kind == DEFINITION_PARTITIONED ?
					 find_inheritance_children(alteration->target, NoLock) :
					 NIL)
		if (id_map_get(&mirror->claims, partition))
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("partition %s is still attached to it here",
						   qualified_name(partition)));
}
