#include "touch.h"

namespace db {
template <class Row> struct Table {
    __attribute__((noipa)) static void scan(Row *rows) { touch(rows); }
};
}

extern "C" void query() { db::Table<char>::scan(fresh_pages()); }
extern "C" void nothing() {}
