/*
 * links.c
 *		Make, load and remove the stream from one member to another.
 *
 * A link is recorded with the identities at its two ends.  When either site
 * takes a new one, the stream is kept, with its options and its log, but it
 * gets a new slot and is loaded again.
 */
#include "postgres.h"

#include "utils/varlena.h"

#include "sites/sites.h"
#include "source/inspect.h"

/* Under these a clash holds nothing up, and a table that is enabled later is loaded. */
#define LINK_OPTIONS \
	"two_way => true, on_error => 'queue', queue_unit => 'change', load_tables => 'auto'"

/* A load can deadlock with the application, or meet DDL. */
#define LOAD_TRIES 5

static char *
identities(const Member *to, const Member *from)
{
	return psprintf("ARRAY[%s, %s]", quote_literal_cstr(to->identity),
					quote_literal_cstr(from->identity));
}

/* Read what a member has stored of its stream from another. */
MemberLink
link_read(const Member *to, const Member *from)
{
	SqlResult link =
		member_query(to, 4,
					 "SELECT stream, identities IS NOT DISTINCT FROM %s, is_loaded, conninfo FROM replapply.links() WHERE site = %s AND stream IS NOT NULL",
					 identities(to, from), quote_literal_cstr(from->site));
	char **row = link.nrows > 0 ? link.rows[0] : NULL;

	return row ? (MemberLink){quote_literal_cstr(row[0]), row[1][0] == 't',
							  row[2][0] == 't', row[3]} :
				 (MemberLink){0};
}

static char *
storing_sql(const Member *to, const Member *from, const char *stream,
			bool is_loaded)
{
	return psprintf("SELECT replapply.store_link(%s, %s, %s, %s, %s)",
					quote_literal_cstr(from->site), stream,
					identities(to, from), quote_literal_cstr(from->conninfo),
					is_loaded ? "true" : "false");
}

/* Tell the source which slot and publications the stream is about to read. */
static void
announce(const Member *to, const Member *from, const char *stream,
		 const char *slot)
{
	char *text =
		member_value(to,
					 "SELECT publication FROM %s.repl_streams WHERE stream = %s",
					 to->contact->schema, stream);
	List *publications = NIL;

	(void) SplitIdentifierString(text ? text : pstrdup(MEMBERS_PUBLICATION),
								 ',', &publications);
	member_run(from, "SELECT replapply.serve_site(%s, %s, ARRAY[%s])",
			   quote_literal_cstr(to->site), quote_literal_cstr(slot),
			   quote_list(publications, quote_literal_cstr));
}

/* Take over a stream that was made by hand.  Returns false if there is none. */
static bool
adopt_stream(const Member *to, const Member *from)
{
	SqlResult loose =
		member_query(to, 2,
					 "SELECT stream, slot FROM replapply.loose_streams() WHERE system_id = %s",
					 quote_literal_cstr(from->contact->system_id));

	for (uint64 i = 0; i < loose.nrows; i++)
	{
		const char *stream = quote_literal_cstr(loose.rows[i][0]);
		const char *slot = loose.rows[i][1];

		if (!member_value(from,
						  "SELECT 1 FROM pg_replication_slots WHERE slot_name = %s AND database = current_database()",
						  quote_literal_cstr(slot)))
			continue;
		announce(to, from, stream, slot);
		member_run(to, "SELECT %s.repl_alter_stream(%s, " LINK_OPTIONS "); %s",
				   to->contact->schema, stream,
				   storing_sql(to, from, stream, false));
		return true;
	}
	return false;
}

/* A stream is named like its source, unless another has that name. */
static char *
free_stream_name(const Member *to, const Member *from)
{
	char *name = pstrdup(from->site);

	while (member_value(to, "SELECT 1 FROM %s.repl_streams WHERE stream = %s",
						to->contact->schema, quote_literal_cstr(name)))
		name = psprintf("%s_site", name);
	return quote_literal_cstr(name);
}

static void
create_stream(const Member *to, const Member *from, bool needs_load)
{
	const char *stream = free_stream_name(to, from);
	const char *slot = random_slot_name(to->site);

	announce(to, from, stream, slot);
	member_run(to,
			   "SELECT %s.repl_create_stream(%s, conninfo => %s, publication => '" MEMBERS_PUBLICATION
			   "', slot => '%s', " LINK_OPTIONS "); %s",
			   to->contact->schema, stream, quote_literal_cstr(from->conninfo),
			   slot, storing_sql(to, from, stream, !needs_load));
}

static void
renew_stream(const Member *to, const Member *from, const char *stream)
{
	const char *slot = random_slot_name(to->site);

	member_run(to,
			   "SELECT replapply.close_stream(%1$s); SELECT %2$s.repl_set_position(%1$s, NULL)",
			   stream, to->contact->schema);
	announce(to, from, stream, slot);
	member_run(to,
			   "SELECT %s.repl_alter_stream(%s, conninfo => %s, slot => '%s'); %s",
			   to->contact->schema, stream, quote_literal_cstr(from->conninfo),
			   slot, storing_sql(to, from, stream, false));
}

/*
 * Give a member a stream from another, which has all changes from now on.
 * Unless needs_load, the other has had none of its own so far.
 */
void
link_establish(const Member *to, const Member *from, bool needs_load)
{
	MemberLink link = link_read(to, from);

	if (link.stream == NULL)
	{
		if (!adopt_stream(to, from))
			create_stream(to, from, needs_load);
	}
	else if (!link.is_current)
		renew_stream(to, from, link.stream);
	else if (strcmp(link.conninfo, from->conninfo) != 0)
		member_run(to, "SELECT %s.repl_alter_stream(%s, conninfo => %s); %s",
				   to->contact->schema, link.stream,
				   quote_literal_cstr(from->conninfo),
				   storing_sql(to, from, link.stream, link.is_loaded));
}

/*
 * Merge into a member the tables that it shares with another, if they are
 * linked. Returns false if that has failed; its connection then has the error.
 */
bool
link_try_load(const Member *to, const Member *from)
{
	MemberLink link = link_read(to, from);
	const char *tables;
	int code = 0;

	if (!link.is_current)
		return true;
	tables =
		member_value(to,
					 "SELECT array_agg(name) FROM (SELECT unnest(ARRAY[%s]::text[]) INTERSECT SELECT unnest(ARRAY[%s]::text[])) t (name)",
					 quote_list(table_names(to), quote_literal_cstr),
					 quote_list(table_names(from), quote_literal_cstr));
	for (int tries = 0; tables && tries < LOAD_TRIES; tries++)
	{
		code =
			connection_exec_for_code(to->contact->connection,
									 psprintf("CALL %s.repl_load(%s, %s)",
											  to->contact->schema, link.stream,
											  quote_literal_cstr(tables)));
		if (ERRCODE_TO_CATEGORY(code) != ERRCODE_TRANSACTION_ROLLBACK)
			break;
	}
	if (code == 0)
		connection_exec(to->contact->connection,
						storing_sql(to, from, link.stream, true));
	return code == 0;
}

/* Like link_try_load(), but a failure is an error. */
void
link_load(const Member *to, const Member *from)
{
	if (!link_try_load(to, from))
		connection_report_failure(to->contact->connection);
}

/*
 * Have each of these members load from every other.  It would not do for one to
 * gather and hand round, since it passes on nothing that it has to queue.
 */
void
links_level(const List *members)
{
	foreach_ptr (const Member, to, members)
		foreach_ptr (const Member, from, members)
			if (to != from)
				link_load(to, from);
}

/* Has a member queued any change of another? */
bool
links_have_queued(const Member *at)
{
	return member_value(at,
						"SELECT 1 FROM replapply.links() JOIN %s.repl_stat_streams USING (stream) WHERE failed > 0",
						at->contact->schema) != NULL;
}

/* Start a member's stream from another, unless it has a worker. */
void
link_start(const Member *to, const Member *from)
{
	member_run(to,
			   "SELECT %1$s.repl_start(stream) FROM %1$s.repl_stat_streams WHERE stream = %2$s AND state IN ('stopped', 'down')",
			   to->contact->schema, link_read(to, from).stream);
}

/* At one member, stop following a site, log what is queued from it, and drop its slot. */
void
link_cut(const Member *at, const char *site)
{
	member_run(at,
			   "SELECT replapply.close_stream(stream) FROM replapply.links() WHERE site = %s AND stream IS NOT NULL",
			   quote_literal_cstr(site));
	member_run(at, "SELECT replapply.serve_site(%s, NULL, NULL)",
			   quote_literal_cstr(site));
}

/* Drop the stream of a link that has been cut, and forget the link. */
void
link_drop(const Member *at, const char *site)
{
	member_run(at, "SELECT replapply.drop_link(%s)", quote_literal_cstr(site));
}

/* List the sites that a member has a stream from, or a slot for. */
List *
linked_sites(const Member *at)
{
	return sql_first_texts(
		member_query(at, 1, "SELECT site FROM replapply.links()"));
}
