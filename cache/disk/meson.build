disk_sources = files(
  'budget.c', 'disk.c', 'evict.c', 'fixed.c', 'ghosts.c', 'home.c', 'io.c', 'journal.c',
  'ledger.c', 'ring.c', 'shard.c', 'shelf.c', 'spill.c', 'spill_file.c', 'unsaved.c',
)
