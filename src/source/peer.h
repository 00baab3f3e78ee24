/*
 * peer.h
 *		What a source that is itself a site knows of a table, beyond its rows.
 */
#ifndef REPLAPPLY_SOURCE_PEER_H
#define REPLAPPLY_SOURCE_PEER_H

#include "source/published.h"

typedef struct Peer
{
	char *site;	   /* NULL if it has no name */
	char *horizon; /* a version; NULL if nothing has been purged */
	List *delta_columns;
	PublishedTable *tombstones; /* a key's columns, and a version */
} Peer;

extern void peer_check_link(Connection *connection, const Stream *stream);
extern Peer peer_inspect(Connection *connection, const PublishedTable *table);
extern bool peer_has_queued(Connection *connection, const PublishedTable *table);

#endif
