// A search over several shards. Each shard is a leaf service with one or more replicas.
namespace cpp search
namespace py search

struct Hit {
  1: i64 document  // the shard times 2^32, plus the line of its corpus, counted from 0
  2: i32 score
}

struct Answer {
  1: list<Hit> hits            // best first
  2: list<i32> missing_shards  // those that did not answer in time
}

service Leaf {
  // The best documents that have any word of `term`, which may have up to 64. A word is a run of
  // letters and digits, in any case. An empty `term` matches every document.
  list<Hit> lookup(1: string term)
}

service Aggregator {
  Answer search(1: string term, 2: i32 budget_ms)
}
