// Package loss works out what a stream's consumer groups have lost between two looks at it. It does no I/O and reads no clock.
//
// Redis erases the evidence when a group reads on. So a [Book] sets each [Look] against the one before, and against the
// [Interval] between them: the XADDs and deliveries that passed through the proxy, and the sweeper's own trims.
// What only a trim can explain is lost, and what cannot be ruled out is unaccounted:
//
//	lost <= truth <= lost + unaccounted
//
// Where there is no such bound, the finding is [Unbounded]. That is so for whatever the IDs do not rule out
// on Redis 6.2, which has no counters, and across a restart or a failover, which may set them back.
//
// # Unread entries
//
// A look is one XINFO STREAM FULL. With the entries numbered in the order that they were added, it gives
//
//	gone     = entries-added - length
//	position = entries-added - the group's unread entries
//
// The unread entries follow from entries-read on a server that [SkipsGaps]. Elsewhere, and while an XDEL lies among
// the entries, they follow from the look before, or package keyspace counts them with XRANGE.
//
// A position rises by one for each entry that the group is given, and by one for each that is removed before that.
// So between two looks:
//
//   - The sweeper's script reports exactly which groups had not read what it trimmed, on every server.
//   - If gone is now at most the position before, or the IDs show the same, no other trim took an unread
//     entry. This is the proof behind a verdict of no loss.
//   - Otherwise the rise in position, less the deliveries through the proxy, is missing. It is lost if no one
//     read, or if every active consumer read through the proxy.
//   - As many entries as entries-read has fallen behind the position are lost, wherever the consumers read.
//   - Beside other readers, XDEL, XGROUP SETID or replies that the proxy did not see, what is not proven is
//     unaccounted. That is at most gone now, less the position before.
//
// Package traffic lines the deliveries up with a look by their IDs, and has the look wait for replies that are on
// their way. The sweeper looks twice in the time that a group could be overtaken, so the second case holds for
// consumers that read around the proxy and keep up, as long as the sweeper knows that the stream is being written.
//
// # Pending entries
//
// A pending record below the stream's first entry is an entry that was trimmed before it was acknowledged. Each look
// counts the records that the first entry has passed since the last, and those that a claim through the proxy has
// dropped meanwhile. So each counts once. A queue may XDEL before it XACKs: unless the stream is at its limit,
// a record that XDEL can explain is only unaccounted, and only if it is still there two seconds later.
//
// # Bypassed entries
//
// The rise in entries-added, less the XADDs through the proxy, came from scripts, direct producers and other weirs.
// An XADD that fails can hide one such entry that comes within about a minute.
//
// # What can fool it
//
//   - A consumer that reads both through the proxy and elsewhere under one name. Its deliveries elsewhere count as
//     lost until it is found out, by a last-delivered ID that the proxy never saw, or by entries that are missing when
//     none could be lost.
//   - A consumer that reads elsewhere, and is deleted by something other than this weir before the next look.
//   - An XGROUP SETID around the proxy, between the same two looks as a loss. Entries that it skips count as lost if
//     they have been trimmed, and entries that it repeats hide as many.
//   - Where the reads are not seen, a queue's XDELs and another weir's trims of finished entries are taken for what
//     they seem, unless something points to a loss. An XTRIM or a direct producer's MAXLEN can hide among them.
//   - An entry that is trimmed and then acknowledged before the next look is not counted as pending.
package loss
