/*
 * spill.c
 *		Keep admitted changes in a temporary file.
 *
 * A change can be queued only while it can still be undone and read again.
 * Where that takes longer than a window lasts, the window goes to a file. That
 * is read back as often as needed, in blocks of the size of a window.
 */
#include "postgres.h"

#include "storage/buffile.h"

#include "queue/queue.h"

static void *
read_bytes(Spill *spill, Size size)
{
	void *data = palloc(size);

	if (BufFileRead(spill->file, data, size) != size)
		ereport(ERROR, errcode(ERRCODE_IO_ERROR),
				errmsg("could not read changes from temporary file"));
	return data;
}

/*
 * Write what a pointer leads to and return the pointer, or read that back and
 * return the copy.  When reading, only whether the pointer is NULL counts.
 */
static void *
transfer(Spill *spill, const void *data, Size size, bool reads)
{
	if (data && reads)
		return read_bytes(spill, size);
	if (data)
		BufFileWrite(spill->file, unconstify(void *, data), size);
	return unconstify(void *, data);
}

static void
transfer_span(Spill *spill, Span *span, bool reads)
{
	span->data = transfer(spill, span->data, span->len, reads);
}

static void
transfer_image(Spill *spill, Image *image, bool reads)
{
	image->fields =
		transfer(spill, image->fields, image->nfields * sizeof(Field), reads);
	for (int i = 0; i < image->nfields; i++)
	{
		transfer_span(spill, &image->fields[i].name, reads);
		transfer_span(spill, &image->fields[i].value, reads);
	}
}

/* Transfer all that a change points to, except its report, which lasts. */
static void
transfer_parts(Spill *spill, Change *change, bool reads)
{
	CHECK_FOR_INTERRUPTS();
	transfer_span(spill, &change->schema, reads);
	transfer_span(spill, &change->table, reads);
	transfer_span(spill, &change->transaction, reads);
	transfer_image(spill, &change->old, reads);
	transfer_image(spill, &change->new, reads);
}

/* Make an empty spill, in the applier's memory context. */
Spill *
spill_create(const Applier *applier, bool standalone)
{
	const Policy *load = applier->mode.load;
	MemoryContext previous = MemoryContextSwitchTo(applier->context);
	Spill *spill = palloc(sizeof(Spill));

	*spill = (Spill){context_create(applier->context, "replapply spill"),
					 BufFileCreateTemp(false),
					 load ? load->change_size : sizeof(Change),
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
		BufFileWrite(spill->file, changes[i], spill->change_size);
		transfer_parts(spill, changes[i], false);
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

	transfer_parts(group->spill, change, true);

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
