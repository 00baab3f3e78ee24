/*
 * option_args.c
 *		Options as the arguments of functions, and as the columns of views.
 */
#include "postgres.h"

#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "api/args.h"
#include "apply/applier.h"
#include "catalog/bookmark.h"
#include "catalog/history_periods.h"
#include "catalog/position.h"
#include "catalog/sql.h"

PG_FUNCTION_INFO_V1(replapply_option_list);
PG_FUNCTION_INFO_V1(replapply_options_in_effect);

/* The SQL type of each kind of option. */
static const char *const sql_types[] = {
	[OPTION_BOOL] = "boolean",		[OPTION_INTEGER] = "bigint",
	[OPTION_DEADLINE] = "interval", [OPTION_COLUMNS] = "text[]",
	[OPTION_NAMES] = "text[]",		[OPTION_MAP] = "jsonb",
	[OPTION_CHOICE] = "text",		[OPTION_TEXT] = "text",
	[OPTION_POSITION] = "text",		[OPTION_TABLE_NAME] = "text",
	[OPTION_COLUMN] = "text",		[OPTION_INTERVAL] = "interval",
	[OPTION_ROLE] = "regrole",		[OPTION_RELATION] = "regclass",
};

/*
 * List the options that this library knows, which the SQL objects must match.
 */
Datum
replapply_option_list(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	InitMaterializedSRF(fcinfo, 0);
	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		const OptionSpec *spec = &option_specs[id];
		Datum values[] = {Int32GetDatum(id), CStringGetTextDatum(spec->name),
						  CStringGetTextDatum(sql_types[spec->type]),
						  BoolGetDatum(spec->scope & SCOPE_STREAM),
						  BoolGetDatum(spec->scope & SCOPE_TABLE)};
		bool nulls[lengthof(values)] = {0};

		tuplestore_putvalues(result->setResult, result->setDesc, values, nulls);
	}
	return (Datum) 0;
}

static void
append_json_value(StringInfo json, OptionId id, Datum value)
{
	switch (option_specs[id].type)
	{
		case OPTION_BOOL:
			appendStringInfoString(json, DatumGetBool(value) ? "true" : "false");
			break;
		case OPTION_INTEGER:
			appendStringInfo(json, INT64_FORMAT, DatumGetInt64(value));
			break;
		case OPTION_CHOICE:
			escape_json(json,
						choice_name(option_parse_choice(id, TextDatumGetCString(
																value))));
			break;
		case OPTION_DEADLINE:
			value =
				DirectFunctionCall2(timestamptz_pl_interval,
									TimestampTzGetDatum(GetCurrentTimestamp()),
									value);
			escape_json(json,
						JsonEncodeDateTime(NULL, value, TIMESTAMPTZOID, NULL));
			break;
		case OPTION_INTERVAL:
			value = DirectFunctionCall2(interval_part,
										CStringGetTextDatum("epoch"), value);
			value =
				DirectFunctionCall1(dtoi8, Float8GetDatum(
											   1000 * DatumGetFloat8(value)));
			appendStringInfo(json, INT64_FORMAT, DatumGetInt64(value));
			break;
		case OPTION_ROLE:
			escape_json(json, GetUserNameFromId(DatumGetObjectId(value), false));
			break;
		case OPTION_RELATION:
			escape_json(json, qualified_name(DatumGetObjectId(value)));
			break;
		case OPTION_COLUMNS:
		case OPTION_NAMES:
			appendStringInfoString(json, TextDatumGetCString(
											 DirectFunctionCall1(array_to_json,
																 value)));
			break;
		case OPTION_MAP:
			appendStringInfoString(json,
								   DatumGetCString(
									   DirectFunctionCall1(jsonb_out, value)));
			break;
		default:
			escape_json(json, TextDatumGetCString(value));
	}
}

/* Make an edit that sets each option whose argument is not NULL. */
OptionEdit
option_edit_from_arguments(FunctionCallInfo fcinfo, int scope)
{
	OptionEdit edit = {.removed = "{}"};
	const Options *given = &edit.given;
	StringInfoData json;

	initStringInfo(&json);
	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		int n = option_specs[id].scope & scope ?
					argument_named(fcinfo, option_specs[id].name) :
					-1;

		if (n < 0 || PG_ARGISNULL(n))
			continue;
		appendStringInfo(&json, "%s\"%s\":", json.len ? "," : "",
						 option_specs[id].name);
		append_json_value(&json, id, PG_GETARG_DATUM(n));
		if (option_bounds_collisions(id))
			edit.removed = "{handle_collisions,collisions_until,collisions_for}";
	}
	edit.added = psprintf("{%s}", json.data);
	options_parse(DatumGetJsonbP(
					  DirectFunctionCall1(jsonb_in, CStringGetDatum(edit.added))),
				  &edit.given);

	if (given->value[OPT_HANDLE_COLLISIONS] &&
		!option_bool(given, OPT_HANDLE_COLLISIONS) &&
		(given->value[OPT_COLLISIONS_UNTIL] || given->value[OPT_COLLISIONS_FOR]))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg(
					"handle_collisions cannot be false together with collisions_until or collisions_for"),
				errdetail(
					"Those options turn collision handling on until their end."));
	return edit;
}

/*
 * Make an edit that removes the options that argument n names.  If that is
 * NULL, it removes all but conninfo, publication and slot.
 */
OptionEdit
option_edit_from_names(FunctionCallInfo fcinfo, int n, int scope)
{
	OptionEdit edit = {.added = "{}"};
	StringInfoData names;
	Datum *values;
	bool *nulls;
	int count = array_argument(fcinfo, n, &values, &nulls);

	for (int i = 0; i < count; i++)
		edit.resets[option_named(nulls[i] ? "" : TextDatumGetCString(values[i]),
								 scope)] = true;

	initStringInfo(&names);
	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		edit.resets[id] |=
			PG_ARGISNULL(n) && (option_specs[id].scope & scope) &&
			id != OPT_CONNINFO && id != OPT_PUBLICATION && id != OPT_SLOT;
		if (edit.resets[id])
			appendStringInfo(&names, "%s%s", names.len ? "," : "",
							 option_specs[id].name);
	}
	edit.removed = psprintf("{%s}", names.data);
	return edit;
}

/*
 * Is collision handling still in effect?  With collisions_until, it ends once
 * every partition that has a position has reached that bound.
 */
static bool
handles_collisions(const char *stream, const Options *options)
{
	const OptionValue *until = options->value[OPT_COLLISIONS_UNTIL];
	List *positions;

	if (!collisions_on_now(options))
		return false;
	if (until == NULL)
		return true;
	positions = bookmark_positions(stream);
	foreach_ptr (const char, text, positions)
	{
		Position position = position_parse(span_of(text), POSITION_NUMBER);

		if (!position_comparable(position, until->position) ||
			position_compare(position, until->position) < 0)
			return true;
	}
	return positions == NIL;
}

static JsonbValue
string_value(const char *string)
{
	return (JsonbValue){.type = jbvString,
						.val.string = {(int) strlen(string),
									   unconstify(char *, string)}};
}

static JsonbValue
value_in_effect(const char *stream, Oid relid, const Options *options,
				OptionId id, bool collisions)
{
	Choice choice;

	if (option_specs[id].type == OPTION_BOOL)
		return (JsonbValue){.type = jbvBool,
							.val.boolean = id == OPT_HANDLE_COLLISIONS ?
											   collisions :
											   option_bool(options, id)};
	if (option_specs[id].type == OPTION_INTERVAL)
		return string_value(
			psprintf(INT64_FORMAT " ms", option_integer(options, id)));
	if (id == OPT_LOAD_TABLES &&
		option_choice(options, OPT_SCHEMA_CHANGES) == CHOICE_APPLY)
		return string_value(choice_name(CHOICE_AUTO));

	if (id == OPT_HISTORY_TABLE && options->value[id])
	{
		/* It may have been renamed or dropped since it was set. */
		const HistoryPeriod *period = history_current_period(root_table(relid));

		return period ? string_value(oid_text(period->table)) :
						(JsonbValue){.type = jbvNull};
	}
	if (options->value[id] && (id != OPT_CONNINFO || superuser()))
		return *options->value[id]->stored;
	if (option_specs[id].type == OPTION_INTEGER)
		return (JsonbValue){.type = jbvNumeric,
							.val.numeric =
								int64_to_numeric(option_integer(options, id))};
	if (option_specs[id].type != OPTION_CHOICE ||
		option_specs[id].has_no_default)
		return (JsonbValue){.type = jbvNull};

	choice = id < CONFLICT_COUNT ? resolution_for(options, id, collisions) :
								   option_choice(options, id);
	if (id == OPT_ON_TRUNCATE && OidIsValid(relid) &&
		table_is_shared(relid, stream))
		choice = CHOICE_ERROR;
	return string_value(choice_name(choice));
}

/* Return the options of a stream, or of a table on it, with their defaults. */
Datum
replapply_options_in_effect(PG_FUNCTION_ARGS)
{
	const Stream *stream = stream_find(stream_argument(fcinfo, 0));
	Oid relid = PG_GETARG_OID(1);
	JsonbParseState *state = NULL;
	Options options;
	bool collisions;

	if (stream == NULL)
		PG_RETURN_NULL();
	stream_table_options(stream, relid, &options);
	collisions = handles_collisions(stream->name, &options);

	(void) pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (OptionId id = 0; id < OPTION_COUNT; id++)
	{
		JsonbValue name = string_value(option_specs[id].name);
		JsonbValue value =
			value_in_effect(stream->name, relid, &options, id, collisions);

		(void) pushJsonbValue(&state, WJB_KEY, &name);
		(void) pushJsonbValue(&state, WJB_VALUE, &value);
	}
	PG_RETURN_JSONB_P(
		JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
}
