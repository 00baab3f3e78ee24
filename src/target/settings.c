/*
 * settings.c
 *		Keep a session's settings from shaping the values that we store.
 *
 * The styles of text are fixed. Settings such as TimeZone have no right value,
 * so they get the database's, which is the same whoever applies a change.
 * Whatever is set here lasts until the caller's GUC nest level ends.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_db_role_setting.h"
#include "common/string.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/bytea.h"
#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/xml.h"

#include "compat.h"
#include "target/owner.h"

typedef struct DatabaseSetting
{
	const char *name;
	const char *built_in;
	char *value; /* as SHOW has it */
} DatabaseSetting;

/* lc_monetary is not among them: the caller sets it to match the source's. */
static DatabaseSetting database_settings[] = {
	{"TimeZone", "GMT"},
	{"timezone_abbreviations", "Default"},
	{"default_text_search_config", "pg_catalog.simple"},
	{"lc_numeric", "C"},
	{"lc_time", "C"},
	{"quote_all_identifiers", "off"},
	{"standard_conforming_strings", "on"},
	{"transform_null_equals", "off"},
	{"xmlbinary", "base64"},
};

/* The PgReloadTime at which their values were read. */
static TimestampTz database_settings_time = DT_NOBEGIN;

/* Set a parameter until the current GUC nest level ends. */
void
pin_setting(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_SUSET, PGC_S_SESSION,
							 GUC_ACTION_SAVE, true, 0, false);
}

/*
 * Set a parameter if it is in database_settings.  As at a reload, a bad value
 * is ignored.
 */
static void
try_database_setting(const char *name, const char *value)
{
	for (int i = 0; value && i < (int) lengthof(database_settings); i++)
		if (pg_strcasecmp(name, database_settings[i].name) == 0)
			(void) set_config_option(name, value, PGC_SUSET, PGC_S_SESSION,
									 GUC_ACTION_SAVE, true, DEBUG1, false);
}

static void
try_configuration_file(const char *path)
{
	ConfigVariable *head = NULL;
	ConfigVariable *tail = NULL;

	(void) ParseConfigFile(path, false, NULL, 0, 0, DEBUG1, &head, &tail);
	for (const ConfigVariable *item = head; item; item = item->next)
		if (item->name)
			try_database_setting(item->name, item->value);
	FreeConfigVariables(head);
}

/* Try the server's arguments, which postmaster.opts has in double quotes. */
static void
try_command_line(void)
{
	FILE *file = AllocateFile("postmaster.opts", "r");
	StringInfoData line;
	char *end;

	if (file == NULL)
		return;
	initStringInfo(&line);
	(void) pg_get_line_buf(file, &line);
	FreeFile(file);

	for (char *arg = strchr(line.data, '"');
		 arg && (end = strchr(++arg, '"')) != NULL; arg = strchr(end + 1, '"'))
	{
		char *name;
		char *value;

		*end = '\0';
		if (strncmp(arg, "-c", 2) == 0 || strncmp(arg, "--", 2) == 0)
			arg += 2;
		ParseLongOption(arg, &name, &value);
		try_database_setting(name, value);
	}
}

/* What ALTER DATABASE has set or, for no database, ALTER ROLE ALL. */
static void
try_catalog_settings(Oid database)
{
	Relation rel = table_open(DbRoleSettingRelationId, AccessShareLock);
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;
	Datum config = (Datum) 0;
	bool isnull = true;
	Datum *items = NULL;
	int count = 0;

	ScanKeyInit(&keys[0], Anum_pg_db_role_setting_setdatabase,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(database));
	ScanKeyInit(&keys[1], Anum_pg_db_role_setting_setrole,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(InvalidOid));
	scan = systable_beginscan(rel, DbRoleSettingDatidRolidIndexId, true, NULL,
							  lengthof(keys), keys);
	tuple = systable_getnext(scan);
	if (tuple)
		config = heap_getattr(tuple, Anum_pg_db_role_setting_setconfig,
							  RelationGetDescr(rel), &isnull);
	if (!isnull)
		deconstruct_array(DatumGetArrayTypeP(config), TEXTOID, -1, false,
						  TYPALIGN_INT, &items, NULL, &count);
	for (int i = 0; i < count; i++)
	{
		const char *item = TextDatumGetCString(items[i]);
		const char *equals = strchr(item, '=');

		if (equals)
			try_database_setting(pnstrdup(item, equals - item), equals + 1);
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
}

/*
 * Find the values that a session would start with if neither its role nor its
 * client set any.  RESET would not do: it gives theirs, and drivers do set
 * TimeZone.
 */
static void
read_database_settings(void)
{
	int guc_level = NewGUCNestLevel();

	pin_setting("search_path", "pg_catalog, pg_temp");
	for (int i = 0; i < (int) lengthof(database_settings); i++)
		pin_setting(database_settings[i].name, database_settings[i].built_in);
	try_configuration_file(ConfigFileName);
	try_configuration_file(PG_AUTOCONF_FILENAME);
	try_command_line();
	try_catalog_settings(InvalidOid);
	try_catalog_settings(MyDatabaseId);

	for (int i = 0; i < (int) lengthof(database_settings); i++)
	{
		DatabaseSetting *setting = &database_settings[i];
		char *outdated = setting->value;

		setting->value =
			MemoryContextStrdup(TopMemoryContext,
								GetConfigOption(setting->name, false, false));
		if (outdated)
			pfree(outdated);
	}
	AtEOXact_GUC(false, guc_level);
	database_settings_time = PgReloadTime;
}

/* Make values print in a form that reads back the same. */
void
pin_text_styles(void)
{
	if (DateStyle != USE_ISO_DATES || DateOrder != DATEORDER_MDY)
		pin_setting("DateStyle", "ISO, MDY");
	if (IntervalStyle != INTSTYLE_POSTGRES)
		pin_setting("IntervalStyle", "postgres");
	if (!Array_nulls)
		pin_setting("array_nulls", "on");
	if (xmloption != XMLOPTION_CONTENT)
		pin_setting("xmloption", "content");
	if (extra_float_digits < 1)
		pin_setting("extra_float_digits", "1");
	if (bytea_output != BYTEA_OUTPUT_HEX)
		pin_setting("bytea_output", "hex");
}

/* Fix every setting that can shape a value, with the given search_path. */
void
pin_settings_with_path(const char *search_path)
{
	if (database_settings_time != PgReloadTime)
		read_database_settings();
	pin_setting("search_path", search_path);
	pin_text_styles();
	for (int i = 0; i < (int) lengthof(database_settings); i++)
	{
		const DatabaseSetting *setting = &database_settings[i];

		if (strcmp(GetConfigOption(setting->name, false, false),
				   setting->value) != 0)
			pin_setting(setting->name, setting->value);
	}
}

/*
 * Fix the settings for printing values that are read back later.  The search
 * path is empty, so that a regclass is printed with its schema.
 */
void
pin_value_settings(void)
{
	pin_settings_with_path("pg_catalog, pg_temp");
}
