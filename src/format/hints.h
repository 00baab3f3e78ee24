/*
 * hints.h
 *		Advice on the formats' settings, for errors that other folders raise.
 */
#ifndef REPLAPPLY_FORMAT_HINTS_H
#define REPLAPPLY_FORMAT_HINTS_H

/* A change must show its origin, and does not. */
#define SHOW_ORIGIN_HINT \
	"Use pgoutput, or wal2json with include-origin. If echoes are dropped before they get here, set filtered_at_source => true."

/* A change must have a position, and has none. */
#define SHOW_POSITION_HINT \
	"Pass offsets or lsns, or send positions in the records (wal2json's include-lsn, a native record's \"position\")."

/* An insert withholds a value. */
#define WITHHELD_INSERT_DETAIL \
	"An update that brings a row into a filter is sent without its unchanged values. So is Debezium's insert for a change of key, and they could not be had from the row that it deleted."

/* A call that takes its positions from "lsns" ends inside a transaction. */
#define WHOLE_TRANSACTIONS_HINT \
	"Cut batches after a COMMIT, or send positions in the records (wal2json's include-lsn, a native record's \"position\") and leave lsns out."

/* An old value is needed, and the image may have left it out for being NULL. */
#define OMITTED_NULL_HINT \
	"Set REPLICA IDENTITY FULL on the source table. If it is set, the old value was NULL, which test_decoding and wal2json's format-version 1 leave out."

/* An old value is needed, and change_has_padding(). */
#define FULL_IMAGES_HINT \
	"Have the source log whole rows (REPLICA IDENTITY FULL, binlog_row_image = FULL), and set full_images => true once the changes logged before that have been applied."

#endif
