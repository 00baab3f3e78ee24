/*
 * renamed_columns.c
 *		Keep queued values with their columns when those are renamed.
 *
 * The stored records are rewritten as part of the rename. A column's number
 * would not do instead, since a dump and restore changes it.
 *
 * If the source keeps the old name, the table's options will go on to use it.
 * So each renamed field also remembers the name that it was sent with.
 */
#include "postgres.h"

#include "format/decode.h"
#include "format/json_reader.h"
#include "queue/queue.h"

/* The field that would be written to a column of that name, or NULL. */
static Field *
field_for(const Image *image, const char *column)
{
	List *alike = NIL;

	for (int i = 0; i < image->nfields; i++)
		if (span_equal(image->fields[i].name, span_of(column)))
			return &image->fields[i];
	for (int i = 0; i < image->nfields; i++)
		if (names_match_loosely(span_cstring(image->fields[i].name), column))
			alike = lappend(alike, &image->fields[i]);
	return list_length(alike) == 1 ? linitial(alike) : NULL;
}

/* Returns the name that the field had, which has no data if there was none. */
static Span
rename_field(Image *image, const char *from, const char *to)
{
	Field *field = field_for(image, from);
	Span former;

	if (field == NULL)
		return (Span){0};

	/* The value of a dropped column must not go to one that takes its name. */
	for (int i = 0; i < image->nfields; i++)
		if (&image->fields[i] != field &&
			span_equal(image->fields[i].name, span_of(to)))
			image->fields[i].name = span_of(psprintf("former %s", to));
	former = field->name;
	field->name = span_of(to);
	return former;
}

static Image
object_image(const char *json)
{
	return image_from_json(span_of(json ? json : "{}"), "a queued change");
}

static bool
is_named_in(const Options *options, OptionId option, const char *name)
{
	return match_name(name, option_names(options, option)) >= 0;
}

static void
rename_in_record(const FailedChange *failed, const char *from, const char *to)
{
	Change *change = change_deserialize(span_of(failed->record));
	Image source_names = object_image(failed->source_names);
	Image key = object_image(failed->key);
	bool changed = rename_field(&key, from, to).data != NULL;
	const char *record = failed->record;
	const char *names = failed->source_names;
	Options options;

	/* Such a column does not take the source's value of the same name. */
	stream_table_options(stream_get(failed->stream), failed->relid, &options);
	if (!is_named_in(&options, OPT_COLUMN_MAP, from) &&
		!is_named_in(&options, OPT_IGNORE_COLUMNS, from) &&
		!is_named_in(&options, OPT_LOCAL_COLUMNS, from))
	{
		Span in_old = rename_field(&change->old, from, to);
		Span in_new = rename_field(&change->new, from, to);
		Span former = in_new.data ? in_new : in_old;

		if (former.data)
		{
			if (rename_field(&source_names, from, to).data == NULL)
				*image_add(&source_names) =
					(Field){span_of(to), former, VALUE_TEXT};
			names = image_to_json(&source_names);
			record = change_serialize(change);
			changed = true;
		}
	}
	if (changed)
		failed_rewrite(failed->id, record,
					   failed->key ? image_to_json(&key) : NULL, names);
}

/* Rename a column in the changes that any stream has queued for the table. */
void
follow_column_rename(Oid relid, const char *from, const char *to)
{
	List *queued = failed_list_for_table(relid);

	scratch_begin("replapply queued changes");
	foreach_ptr (const FailedChange, listed, queued)
	{
		FailedChange failed = *listed;

		MemoryContextReset(CurrentMemoryContext);
		if (failed_read(&failed))
			rename_in_record(&failed, from, to);
	}
	scratch_end();
}

/*
 * Give back its source's name to each field that the options now know by that.
 */
void
restore_source_names(const FailedChange *failed, Change *change)
{
	Image *images[] = {&change->old, &change->new};
	Image source_names;
	Options options;

	if (failed->source_names == NULL)
		return;
	source_names = object_image(failed->source_names);
	stream_table_options(stream_get(failed->stream), change->relid, &options);
	for (int i = 0; i < (int) lengthof(images); i++)
	{
		for (int f = 0; f < images[i]->nfields; f++)
		{
			Field *field = &images[i]->fields[f];
			const char *column = span_cstring(field->name);
			const Field *source = field_for(&source_names, column);
			Span name = source ? json_unquote(source->value) : field->name;

			if (is_named_in(&options, OPT_COLUMN_MAP, column) ||
				is_named_in(&options, OPT_IGNORE_COLUMNS, span_cstring(name)))
				field->name = name;
		}
	}
}
