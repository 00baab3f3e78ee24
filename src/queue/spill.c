/*
 * spill.c
 *		Keep admitted changes in a temporary file.
 *
 * A change can be queued only while it can still be undone and read again.
 * Where that takes longer than a window lasts, the window goes to a file. That
 * is read back as often as needed, in blocks of the size of a window.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/memutils.h"

#include "queue/spill.h"

static void
write_bytes(Spill *spill, const void *data, Size size)
{
	BufFileWrite(spill->file, unconstify(void *, data), size);
}

static void *
read_bytes(Spill *spill, Size size)
{
	void *data = palloc(size);

	if (BufFileRead(spill->file, data, size) != size)
		ereport(ERROR, errcode(ERRCODE_IO_ERROR),
				errmsg("could not read changes from temporary file"));
	return data;
}

/* Write what a pointer leads to, or read it and point at the copy. */
typedef void (*Transfer)(Spill *spill, const void **pointer, Size size);

static void
write_target(Spill *spill, const void **pointer, Size size)
{
	if (*pointer)
		write_bytes(spill, *pointer, size);
}

/* Of the pointer as it was written, only whether it is NULL counts. */
static void
read_target(Spill *spill, const void **pointer, Size size)
{
	if (*pointer)
		*pointer = read_bytes(spill, size);
}

static void
transfer_span(Spill *spill, Span *span, Transfer transfer)
{
	const void *data = span->data;

	transfer(spill, &data, span->len);
	span->data = data;
}

static void
transfer_image(Spill *spill, Image *image, Transfer transfer)
{
	const void *fields = image->fields;

	transfer(spill, &fields, image->nfields * sizeof(Field));
	image->fields = unconstify(void *, fields);
	for (int i = 0; i < image->nfields; i++)
	{
		transfer_span(spill, &image->fields[i].name, transfer);
		transfer_span(spill, &image->fields[i].value, transfer);
	}
}

/* All that a change points to, but for its report, which outlives the spill. */
static void
transfer_parts(Spill *spill, Change *change, Transfer transfer)
{
	CHECK_FOR_INTERRUPTS();
	transfer_span(spill, &change->schema, transfer);
	transfer_span(spill, &change->table, transfer);
	transfer_image(spill, &change->old, transfer);
	transfer_image(spill, &change->new, transfer);
}

/*
 * Make an empty spill.  Each change begins a struct of change_size, which is
 * kept whole.
 */
Spill *
spill_create(MemoryContext parent, Size change_size, bool standalone)
{
	MemoryContext previous = MemoryContextSwitchTo(parent);
	Spill *spill = palloc(sizeof(Spill));

	*spill = (Spill){AllocSetContextCreate(parent, "replapply spill",
										   ALLOCSET_DEFAULT_SIZES),
					 BufFileCreateTemp(false), change_size,
					 .standalone = standalone};
	MemoryContextSwitchTo(previous);
	return spill;
}

/* Append changes to a spill, which must not have been read yet. */
void
spill_write(Spill *spill, Change **changes, int count)
{
	for (int i = 0; i < count; i++)
	{
		Assert(changes[i]->kind != CHANGE_COMMIT);
		write_bytes(spill, changes[i], spill->change_size);
		transfer_parts(spill, changes[i], write_target);
	}
	spill->nchanges += count;
}

/* Remove the spill's file, and free it. */
void
spill_drop(Spill *spill)
{
	BufFileClose(spill->file);
	MemoryContextDelete(spill->context);
	pfree(spill);
}

static Change *
read_change(const ChangeGroup *group)
{
	Change *change = read_bytes(group->spill, group->spill->change_size);
	const Change *commit = group->commit;

	transfer_parts(group->spill, change, read_target);

	/* The exact position came only with the COMMIT. */
	if (commit && commit->position.kind != POSITION_NONE &&
		commit->position.kind != POSITION_OFFSET)
		change->position = commit->position;
	return change;
}

/*
 * Read up to limit changes into a new window.  A TRUNCATE's tables stay
 * together.
 */
static Window *
read_block(const ChangeGroup *group, int limit)
{
	Window *block = window_create();
	Change *change;

	do
	{
		change = read_change(group);
		window_add(block, change);
	} while (block->length < limit &&
			 (change->kind == CHANGE_TRUNCATE ||
			  MemoryContextMemAllocated(group->spill->context, false) <
				  WINDOW_BYTES));
	return block;
}

/*
 * Call visit for each block of the group, in order.  A block that comes from
 * the spill, and what visit allocates for it, lasts until the next is read.
 */
void
group_visit(const ChangeGroup *group, BlockVisitor visit, void *arg)
{
	Spill *spill = group->spill;

	if (spill == NULL)
	{
		visit(arg, group->changes, group->count);
		return;
	}
	if (BufFileSeek(spill->file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, errcode(ERRCODE_IO_ERROR),
				errmsg("could not rewind temporary file of changes"));
	for (int left = spill->nchanges; left > 0;)
	{
		MemoryContext previous = MemoryContextSwitchTo(spill->context);
		const Window *block;

		MemoryContextReset(spill->context);
		block = read_block(group, left);
		left -= block->length;
		visit(arg, block->changes, block->length);
		MemoryContextSwitchTo(previous);
	}
}
