#include "supervisor/canary/corpus/recipe.h"

namespace perch {
namespace {

using enum Scenario::Ending;

Passage ServiceChatter(int lines) {
  return {lines,
          {"2026-03-09 `time`.`ms` INFO  [http-`1-8`] `GET|GET|POST` /`noun`s/`1000-9999` 200 in "
           "`3-80` ms\n",
           "2026-03-09 `time`.`ms` DEBUG [cache] `hit|miss` for `noun`:`hex 8`\n",
           "2026-03-09 `time`.`ms` INFO  [jobs] `verb` of `2-60` `noun`s finished\n"}};
}

Recipe ServiceLog() {
  return {
      "log",
      kSucceeded,
      {ServiceChatter(20),
       {1,
        {"2026-03-09 `time`.`ms` WARN  [tls] «certificate for api.shop.example expires in 2 "
         "days»\n"}},
       ServiceChatter(260),
       {1,
        {"2026-03-09 `time`.`ms` ERROR [db] «deadlock detected on table ledger_entries», "
         "transaction rolled back\n"}},
       ServiceChatter(260),
       {1,
        {"2026-03-09 `time`.`ms` WARN  [pool] «replica db-3 removed after 5 missed heartbeats»\n"}},
       ServiceChatter(25)}};
}

Recipe JavaStackTrace() {
  const Passage frames = {
      150,
      {"\tat org.relay.`noun`.`a=Noun``b=Filter|Handler|Invoker`.`verb`(`a``b`.java:`20-900`)\n"}};
  return {"stack-trace",
          kFailed,
          {{1,
            {"Exception in thread \"main\" «com.shop.CheckoutException: order `10000-99999` was "
             "not placed»\n\tat com.shop.Checkout.place(Checkout.java:141)\n"}},
           frames,
           {1,
            {"Caused by: «com.shop.StoreException: could not reserve stock»\n\tat "
             "com.shop.StockStore.reserve(StockStore.java:77)\n"}},
           frames,
           {1,
            {"Caused by: «java.net.ConnectException: Connection refused: "
             "db-2.shop.example:5432»\n\tat java.base/sun.nio.ch.Net.connect0(Native Method)\n\tat "
             "«com.shop.Pool.open(Pool.java:52)»\n"}},
           {14, frames.patterns},
           {1, {"\t... 241 more\n"}}}};
}

Recipe GoTestFailures() {
  const Passage passes = {150,
                          {"=== RUN   Test`a=Verb``b=Noun``c=Empty|Twice|Large|InOrder`\n--- PASS: "
                           "Test`a``b``c` (0.`00-20`s)\n"}};
  return {"test-failures",
          kFailed,
          {{8, passes.patterns},
           {1,
            {"=== RUN   TestRoundsHalfUp\n    «price_test.go:48: Round(2.675) = 2.67, want "
             "2.68»\n--- «FAIL: TestRoundsHalfUp» (0.00s)\n"}},
           passes,
           {1,
            {"=== RUN   TestRefundIsIdempotent\n    «refund_test.go:112: got 2 ledger entries, "
             "want 1»\n--- «FAIL: TestRefundIsIdempotent» (0.03s)\n"}},
           passes,
           {1,
            {"=== RUN   TestLeapDayInvoice\n    «invoice_test.go:203: due on 2028-03-01, want "
             "2028-02-29»\n--- «FAIL: TestLeapDayInvoice» (0.00s)\n"}},
           {10, passes.patterns},
           {1, {"FAIL\nFAIL\tshop.example/billing\t31.`100-999`s\n"}}}};
}

Recipe CompilerFailures() {
  const Passage noise = {
      90,
      {"[`n`/196] Building CXX object src/CMakeFiles/shop.dir/`noun`/`verb`_`noun`.cc.o\n",
       R"([`n`/196] Building CXX object src/CMakeFiles/shop.dir/`a=noun`/`b=verb`.cc.o
src/`a`/`b`.cc:`l=100-900`:7: warning: unused variable '`c=noun`' [-Wunused-variable]
  `l` |   int `c` = 0;
      |       ^~~~~
)"}};
  return {"compiler-failures",
          kFailed,
          {{5, noise.patterns},
           {1, {R"(FAILED: src/CMakeFiles/shop.dir/basket/total.cc.o
«src/basket/total.cc:57:18: error: 'class Money' has no member named 'cents'»
   57 |   return subtotal.cents() + fee;
      |                   ^~~~~
)"}},
           noise,
           {1, {R"(FAILED: src/CMakeFiles/shop.dir/route/plan.cc.o
«src/route/plan.cc:9:10: fatal error: geo/distance.h: No such file or directory»
    9 | #include "geo/distance.h"
      |          ^~~~~~~~~~~~~~~~
compilation terminated.
)"}},
           noise,
           {1, {R"(FAILED: src/CMakeFiles/shop.dir/tariff/zones.cc.o
«src/tariff/zones.cc:131:3: error: expected ';' before 'return'»
  131 |   return zone;
      |   ^~~~~~
)"}},
           {7, noise.patterns},
           {1, {"ninja: build stopped: cannot make progress due to previous errors.\n"}}}};
}

Recipe LargeImport() {
  const Passage batches = {
      3000, {"`time` batch `n`: read `900-1000` `noun`s, wrote them in `20-400` ms\n"}};
  return {"large-output",
          kSucceeded,
          {{1, {"«Importing snapshot 2026-03-08 into shop_staging»\n"}},
           batches,
           {1, {"`time` batch `n`: «skipped 17 rows whose currency is unknown»\n"}},
           batches,
           {1, {"«Imported 5699213 rows, skipped 17»\n"}}}};
}

Recipe RepeatedPolling() {
  const Passage waits = {330, {"Waiting for the volume to become available...\n"}};
  return {"repetitive",
          kSucceeded,
          {{1, {"«Restoring vol-`hex 12` from snap-`hex 12`»\n"}},
           waits,
           {1, {"«Zone eu-1 has no capacity, so the volume moves to eu-3»\n"}},
           waits,
           {1, {"«Attached as /dev/xvdf»\n"}}}};
}

// Coloured progress, a table, JSON, a traceback and several scripts in one stream.
Recipe MixedPipeline() {
  return {
      "mixed-content",
      kFailed,
      {{1, {"\x1b[1m==> Install\x1b[0m\n"}},
       {10, {"Collecting shop-`noun`-`verb`==`1-9`.`0-20`.`0-9`\n"}},
       {1, {"\x1b[33mWARNING: «shop-tax 3.1.0 was yanked: wrong VAT for Österreich»\x1b[0m\n"}},
       {110, {"Downloading shop_`noun`-`1-9`.`0-20`.0-py3-none-any.whl (`10-900` kB)\n"}},
       {1, {"\x1b[1m==> Seed\x1b[0m\n"}},
       {80,
        {"{\"event\":\"seeded\",\"table\":\"`noun`s\",\"rows\":`10-900`,\"city\":\"`Zürich|東京|"
         "Kraków|Αθήνα`\"}\n"}},
       {1, {R"(Traceback (most recent call last):
  File "/srv/shop/seed.py", line 61, in <module>
    seed(tables)
  «File "/srv/shop/seed.py", line 34, in seed»
    depot = depots[row.city]
«KeyError: 'São Paulo'»
)"}},
       {1, {"\x1b[1m==> Coverage\x1b[0m\nName                              Stmts   Miss  Cover\n"}},
       {230, {"shop/`noun`/`verb`_`n`.py    `100-400`     `10-30`    `80-97`%\n"}},
       {1, {"\x1b[31m«Coverage failure: total of 88 is less than fail-under=90»\x1b[0m\n"}}}};
}

Recipe FailedDeployment() {
  const Passage progress = {110,
                            {"module.`a=noun`.bucket.`b=verb`: Creating...\nmodule.`a`.bucket.`b`: "
                             "Creation complete after `1-9`s [id=`hex 12`]\n",
                             "module.`noun`.queue.`verb`: Still creating... [`1-5`0s elapsed]\n"}};
  return {"failed-result",
          kFailed,
          {{1, {"«Plan: 222 to add, 0 to change, 1 to destroy.»\n"}},
           progress,
           {1, {"\n«Warning: bucket shop-receipts is readable by anyone»\n\n"}},
           progress,
           {1,
            {"\n«Error: creating queue refunds: quota of 100 queues exceeded»\n\n  with "
             "module.refund.queue.main,\n  «on modules/refund/main.tf line 12»\n"}}}};
}

// It stops in the middle of a line, which says where the work had got to.
Recipe CancelledMigration() {
  const Passage applied = {230,
                           {"  Applying shop.`n+1000`_`verb`_`noun`_`index|column|table`... OK\n"}};
  return {"cancelled-result",
          kCancelled,
          {{1, {"«Migrating database shop_prod» (612 migrations to apply)\n"}},
           applied,
           {1, {"WARNING: «table parcels has no primary key, so it is not replicated»\n"}},
           applied,
           {1, {"  «Applying shop.`n+1000`_rewrite_ledger_amounts...»"}}}};
}

}  // namespace

std::vector<Recipe> RunRecipes() {
  return {ServiceLog(),       JavaStackTrace(),   GoTestFailures(),
          CompilerFailures(), LargeImport(),      RepeatedPolling(),
          MixedPipeline(),    FailedDeployment(), CancelledMigration()};
}

}  // namespace perch
