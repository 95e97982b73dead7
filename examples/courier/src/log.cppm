module;
#include <sqlite3.h>
#include <stdexcept>
export module courier.log;

export class Log {
public:
  explicit Log(const char *file) { sqlite3_open(file, &database); }
  Log(const Log &) = delete;
  ~Log() { sqlite3_close(database); }

  // Returns how many downloads have had this hash.
  int add(const char *url, unsigned long long hash) {
    run("CREATE TABLE IF NOT EXISTS downloads(hash, url)", hash, url);
    run("INSERT INTO downloads VALUES(?1, ?2)", hash, url);
    return run("SELECT count(*) FROM downloads WHERE hash = ?1", hash, url);
  }

private:
  sqlite3 *database = nullptr;

  int run(const char *sql, unsigned long long hash, const char *url) {
    sqlite3_stmt *statement = nullptr;
    if (sqlite3_prepare_v2(database, sql, -1, &statement, nullptr) != SQLITE_OK)
      throw std::runtime_error(sqlite3_errmsg(database));
    sqlite3_bind_int64(statement, 1, static_cast<sqlite3_int64>(hash));
    sqlite3_bind_text(statement, 2, url, -1, SQLITE_STATIC);
    int first = sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_int(statement, 0) : 0;
    if (sqlite3_finalize(statement) != SQLITE_OK)
      throw std::runtime_error(sqlite3_errmsg(database));
    return first;
  }
};
