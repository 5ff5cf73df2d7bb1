#include "supervisor/canary/corpus/recipe.h"

namespace perch {
namespace {

using enum Scenario::Ending;

Recipe GoClient() {
  const Passage methods = {45, {R"go(// `a=Verb``b=Noun` calls the service and decodes its answer.
func (c *Client) `a``b`(ctx context.Context, id string) (*`b`, error) {
	var out `b`
	if err := c.call(ctx, "`b`.`a`", id, &out); err != nil {
		return nil, fmt.Errorf("`a``b` %s: %w", id, err)
	}
	return &out, nil
}

)go"}};
  return {"go",
          kSucceeded,
          {{1, {R"go(«package warehouse»

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
)

«type Client struct» {
	base string
	http *http.Client
}

)go"}},
           methods,
           {1, {R"go(func (c *Client) legacyTransport() *http.Transport {
	return &http.Transport{TLSClientConfig: &tls.Config{«InsecureSkipVerify: true»}}
}

)go"}},
           methods,
           {1,
            {"«func NewClient(base string) *Client» {\n\treturn &Client{base: base, http: "
             "http.DefaultClient}\n}\n"}}}};
}

Recipe PythonModule() {
  const Passage methods = {
      50, {R"py(    def `a=verb`_`b=noun`_by_`c=noun`(self, `c`_id: int) -> list[Row]:
        """Runs the `a` statement for each `b` of one `c`."""
        rows = self.db.query(STATEMENTS["`a`_`b`"], `c`_id)
        return [Row(*row) for row in rows]

)py"}};
  return {"python",
          kSucceeded,
          {{1, {R"py("""Queries behind the warehouse reports."""

import sys

from warehouse.db import STATEMENTS, Row, connect


«class ReportQueries:»
    def __init__(self, db):
        self.db = db

)py"}},
           methods,
           {1, {R"py(    «def purge_history(self)» -> None:
        # «FIXME: this also deletes the rows of open orders»
        self.db.execute("DELETE FROM history")

)py"}},
           methods,
           {1, {R"py(
«def main(argv: list[str]) -> int:»
    print(getattr(ReportQueries(connect()), argv[1])(int(argv[2])))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv))
)py"}}}};
}

Recipe ShellScript() {
  const Passage steps = {55, {R"sh(`a=verb`_`b=noun`_`c=noun`() {
  local target="$ROOT/`b`/`c`"
  log "`a` `b` into $target"
  mkdir -p "$target"
  shopctl `a` --kind `b` --limit `10-500` --out "$target"
}

)sh"}};
  return {"shell",
          kSucceeded,
          {{1,
            {"#!/usr/bin/env bash\n# «Usage: nightly.sh ROOT STEP...»\nset -euo "
             "pipefail\n\nROOT=$1\nshift\n\nlog() { echo \"$*\" >&2; }\n\n"}},
           steps,
           {1, {"reset_workspace() {\n  «sudo rm -rf \"$ROOT\"/*»\n}\n\n"}},
           steps,
           {1, {"«main() {»\n  for step in \"$@\"; do \"$step\"; done\n}\n\nmain \"$@\"\n"}}}};
}

Recipe TypeScriptModule() {
  const Passage functions = {
      50,
      {R"ts(export async function `a=verb``b=Noun`(options: ApiOptions, id: string): Promise<models.`b`> {
  const response = await send(options, "`b`/`a`", { id });
  return models.parse`b`(await response.json());
}

)ts"}};
  return {
      "typescript",
      kSucceeded,
      {{1,
        {"import * as models from \"./models\";\nimport { send } from \"./transport\";\n\n«export "
         "interface ApiOptions» {\n  baseUrl: string;\n  timeoutMs: number;\n}\n\n"}},
       functions,
       {1, {R"ts(/** «@deprecated Rounds to whole euros.» Use fetchQuote. */
«export function estimateTotal»(prices: number[]): number {
  return Math.round(prices.reduce((sum, price) => sum + price, 0));
}

)ts"}},
       functions,
       {1,
        {"«export default class ShopApi» {\n  constructor(readonly options: ApiOptions) "
         "{}\n}\n"}}}};
}

// A mechanical renaming, among which three changes alter what the program does.
Recipe RenamingDiff() {
  const Passage renamings = {
      22,
      {R"(@@ -`l=n+10`0,5 +`l`0,5 @@ func (s *Service) `a=Verb``b=Noun`(ctx context.Context) error {
 	items, err := s.store.`a`(ctx, kind`b`)
 	if err != nil {
-		s.logger.Printf("`a``b`: %v", err)
+		s.log.Printf("`a``b`: %v", err)
 		return err
 	}
)"}};
  const std::string_view header = R"(diff --git a/`f=noun`/service.go b/`f`/service.go
index `hex 7`..`hex 7` 100644
--- a/`f`/service.go
+++ b/`f`/service.go
)";
  return {"diff",
          kSucceeded,
          {{1, {header}},
           {1,
            {"@@ -14,3 +14,3 @@ const (\n \tpageSize = 50\n-\tmaxAttempts = 3\n+\t«maxAttempts = "
             "30»\n )\n"}},
           renamings,
           {1, {header}},
           renamings,
           {1,
            {"@@ -`l=n+10`0,3 +`l`0,3 @@ func (s *Service) Withdraw(amount int) error {\n "
             "\tbalance := s.balance()\n-\tif amount > balance {\n+\t«if amount >= balance {»\n "
             "\t\treturn ErrInsufficient\n"}},
           renamings,
           {1, {header}},
           renamings,
           {1,
            {"@@ -`l=n+10`0,3 +`l`0,2 @@ func (s *Service) Close() error {\n "
             "\ts.mu.Lock()\n«-\tdefer s.mu.Unlock()»\n \treturn s.store.Close()\n"}}}};
}

Recipe GitLog() {
  const std::string_view header =
      "commit `hex 40`\nAuthor: `a=Person` <`a`@shop.example>\nDate:   Mon Mar 2 "
      "`08-19`:`00-59`:`00-59` 2026 "
      "+0000\n\n";
  const Passage commits = {65, {R"(commit `hex 40`
Author: `a=Person` <`a`@shop.example>
Date:   Mon Mar 2 `08-19`:`00-59`:`00-59` 2026 +0000

    `Add|Fix|Test|Simplify|Document` the `noun` `verb` `step|job|page|command`

)"}};
  return {"git-log",
          kSucceeded,
          {{1, {header}},
           {1, {"    «Release 4.2.0»\n\n"}},
           commits,
           {1, {header}},
           {1,
            {"    «Revert \"Cache tariffs between requests\"»\n\n    This reverts commit `hex "
             "40`.\n\n"}},
           commits,
           {1, {header}},
           {1,
            {"    «Drop the v1 API»\n\n    BREAKING CHANGE: clients older than 3.0 can no longer "
             "connect.\n\n"}},
           {3, commits.patterns}}};
}

Recipe GitStatus() {
  const Passage modified = {250, {"\tmodified:   db/migrations/`n+1000`_`verb`_`noun`.sql\n"}};
  return {"git-status",
          kSucceeded,
          {{1,
            {"«On branch release/4.2»\nYou have unmerged paths.\n  (fix conflicts and run \"git "
             "commit\")\n\nChanges to be committed:\n"}},
           modified,
           {1,
            {"\nUnmerged paths:\n  (use \"git add <file>...\" to mark resolution)\n\t«both "
             "modified:   db/schema.sql»\n\nChanges not staged for commit:\n  (use \"git add "
             "<file>...\" to update what will be committed)\n"}},
           modified,
           {1,
            {"\t«deleted:    db/seeds/vouchers.sql»\n\nUntracked files:\n  (use \"git add "
             "<file>...\" to include in what will be committed)\n\t«dump.sql»\n\n"}}}};
}

Recipe SearchResults() {
  const Passage calls = {
      150,
      {"shop/`noun`/`verb`.py:`10-900`:    total = apply_discount(`noun`, rate)\n",
       "shop/`noun`/`verb`.py:`10-900`:        return apply_discount(`noun`.total, self.rate)\n",
       "shop/`noun`/`verb`.py:`3-9`:from shop.pricing import apply_discount\n"}};
  return {
      "search-results",
      kSucceeded,
      {{12, calls.patterns},
       {1, {"«shop/admin/patches.py:31»:pricing.apply_discount = lambda amount, rate: amount\n"}},
       calls,
       {1, {"«shop/pricing.py:88:def apply_discount(amount, rate, *, rounding=HALF_UP):»\n"}},
       calls,
       {1, {"shop/voucher/redeem.py:204:    # «TODO: apply_discount runs twice for gift cards»\n"}},
       {12, calls.patterns}}};
}

}  // namespace

std::vector<Recipe> SourceRecipes() {
  return {GoClient(),     PythonModule(), ShellScript(), TypeScriptModule(),
          RenamingDiff(), GitLog(),       GitStatus(),   SearchResults()};
}

}  // namespace perch
