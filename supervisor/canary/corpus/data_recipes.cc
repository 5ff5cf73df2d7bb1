#include "supervisor/canary/corpus/recipe.h"

namespace perch {
namespace {

using enum Scenario::Ending;

Recipe OrdersAsJson() {
  const Passage usual = {70, {R"(    {
      "id": "ord-`n+5000`",
      "customer": "`person`",
      "status": "`shipped|shipped|delivered|packed`",
      "total": `12-480`.`00-99`,
      "currency": "EUR",
      "items": `1-9`
    },
)"}};
  return {"json",
          kSucceeded,
          {{1, {"{\n  «\"total_count\": 1874»,\n  \"page\": 1,\n  \"orders\": [\n"}},
           usual,
           {1, {R"(    {
      "id": "«ord-`n+5000`»",
      "customer": "`person`",
      «"status": "chargeback"»,
      "total": `12-480`.`00-99`,
      "currency": "EUR",
      "items": `1-9`
    },
)"}},
           usual,
           {1, {R"(    {
      "id": "ord-`n+5000`",
      "customer": "`person`",
      "status": "packed",
      «"total": -`1200-4800`.50»,
      "currency": "EUR",
      "items": `1-9`
    }
  ],
  «"next_page": "/v2/orders?page=2"»
}
)"}}}};
}

Recipe NodesAsMinifiedJson() {
  const std::string_view node =
      R"({"name":"node-`n+100`","zone":"eu-`1-3`","ready":true,"kubelet":"v1.31.4","pods":`18-60`,"disk_free_gb":`210-460`},)";
  return {
      "json-minified",
      kSucceeded,
      {{1, {R"({«"cluster":"warehouse-prod"»,"nodes":[)"}},
       {130, {node}},
       {1,
        {R"({«"name":"node-`n+100`"»,"zone":"eu-2",«"ready":false»,"kubelet":"v1.31.4","pods":`18-60`,"disk_free_gb":`210-460`},)"}},
       {130, {node}},
       {1,
        {R"({"name":"node-`n+100`","zone":"eu-1","ready":true,«"kubelet":"v1.27.9"»,"pods":`18-60`,"disk_free_gb":`210-460`}]})"
         "\n"}}}};
}

Recipe RequestsAsJsonLines() {
  const std::string_view request =
      R"({"ts":"2026-03-09T`time`Z","route":"/`noun`s","status":`200|200|200|201|304`,"ms":`4-90`,"trace":"`hex 12`"})"
      "\n";
  return {
      "jsonl",
      kSucceeded,
      {{18, {request}},
       {1,
        {R"({"ts":"2026-03-09T`time`Z","route":"/invoices",«"status":503»,"ms":`4-90`,"trace":"`hex 12`"})"
         "\n"}},
       {180, {request}},
       {1,
        {R"({"ts":"2026-03-09T`time`Z","route":"/parcels","status":200,«"ms":`28000-31000`»,"trace":"`hex 12`"})"
         "\n"}},
       {180, {request}},
       {1,
        {R"({"ts":"2026-03-09T`time`Z","route":"/refunds","status":200,"ms":`4-90`,"trace":"`hex 12`",«"impersonated_by":"support-7"»})"
         "\n"}},
       {16, {request}}}};
}

Recipe DeploymentsAsYaml() {
  const std::string_view deployment = R"(---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: `a=noun`-`b=verb`
  namespace: shop
spec:
  replicas: `2-4`
  template:
    spec:
      containers:
        - name: `a`
          image: images.example/`a`-`b`:2.`1-9`.`0-9`
          resources:
            limits:
              memory: `256|512`Mi
)";
  return {"yaml",
          kSucceeded,
          {{2, {deployment}},
           {1, {deployment.substr(0, deployment.find("`2-4`"))}},
           {1, {"0\n  «paused: true»\n"}},
           {1, {deployment.substr(deployment.find("  template:"))}},
           {38, {deployment}},
           {1, {"          securityContext:\n            «privileged: true»\n"}},
           {38, {deployment}},
           {1, {deployment.substr(0, deployment.find("memory:"))}},
           {1, {"«memory: 64Gi»\n"}},
           {1, {deployment}}}};
}

Recipe PodsAsTable() {
  const std::string_view pod =
      "`noun:10`  worker-`hex 9`-`hex 5`   1/1     Running            `0|0|0|1`          `2-40`d\n";
  return {
      "table",
      kSucceeded,
      {{1, {"«NAMESPACE   NAME                     READY   STATUS             RESTARTS   AGE»\n"}},
       {20, {pod}},
       {1, {"payment     «worker-`hex 9`-`hex 5`   0/1     Pending»            0          3d\n"}},
       {170, {pod}},
       {1, {"ledger      «worker-`hex 9`-`hex 5`   0/1     CrashLoopBackOff»   212        9d\n"}},
       {170, {pod}},
       {1, {"stock       «worker-`hex 9`-`hex 5`   1/1     Running            847»        12d\n"}},
       {15, {pod}}}};
}

Recipe StockAsCsv() {
  const std::string_view row =
      "SKU-`n+20000`,`noun`,`Leeds|Lyon|Porto|Graz`,`5-400`,`2-90`.`00-99`,2026-03-`01-28`\r\n";
  return {"csv",
          kSucceeded,
          {{1, {"«sku,category,depot,on_hand,unit_price,counted_on»\r\n"}},
           {300, {row}},
           {1, {"«SKU-`n+20000`,pallet,Lyon,-`700-900`»,14.20,2026-03-11\r\n"}},
           {280, {row}},
           {1, {"«SKU-`n+20000`,label,Graz,112,,»2026-03-19\r\n"}},
           {25, {row}}}};
}

Recipe McpResult() {
  const std::string_view ticket =
      R"({\"key\":\"OPS-`n+300`\",\"title\":\"`Verb` the `noun` `report|index|feed|view`\",\"state\":\"`done|done|open|review`\",\"priority\":\"`low|normal`\",\"owner\":\"`person`\"},)";
  return {
      "mcp-result",
      kSucceeded,
      {{1,
        {R"({"jsonrpc":"2.0","id":7,"result":{"content":[{"type":"text","text":"{\"query\":\"«project = OPS and sprint = 41»\",\"tickets\":[)"}},
       {120, {ticket}},
       {1,
        {R"({\"key\":\"«OPS-`n+300`»\",\"title\":\"«Customers are charged twice»\",\"state\":\"open\",\"priority\":\"urgent\",\"owner\":\"`person`\"},)"}},
       {120, {ticket}},
       {1,
        {R"({\"key\":\"OPS-`n+300`\",\"title\":\"Sort the quote view\",\"state\":\"done\",\"priority\":\"low\",\"owner\":\"chen\"}],\"notice\":\"«38 more tickets are hidden by permissions»\"}"}],"isError":false}})"
         "\n"}}}};
}

Recipe MigrationGuide() {
  const Passage sections = {
      50,
      {R"(### The `a=noun` `service|tables|queue|reports`

The `a` team `reviewed|measured|rehearsed` the move with the owners of the `noun` data. `Most|Several|All` of
the jobs that `verb` a `noun` run `nightly|hourly|on demand`, and they `keep their schedule|need no change|move as they are`.
`Reads|Writes|Exports` took about `20-90` ms in the trial, which is `close to|a little under|a little over` the figure for today.

)",
       R"(Each `a=noun` is copied `before|after|together with` its `noun`, and the counts are compared `twice|at once|the next day`.
The `noun` dashboard shows the progress, and `person` answers questions about it. Old `a` records
stay readable for `10-60` days, `as they did last time|as the plan says|which is the usual period`.

)"}};
  return {"long-text",
          kSucceeded,
          {{1,
            {"# «Moving the shop's database to the new region»\n\n«The move starts on 14 April at "
             "22:00 UTC» and should take four hours.\n\n## Services\n\n"}},
           sections,
           {1,
            {"**Warning:** «do not restart the primary while the copy runs», because "
             "its\nreplication slot is lost and everything must be copied again.\n\n"}},
           sections,
           {1, {"## Decision\n\n«We go ahead, but the tax archive stays behind until June.»\n"}}}};
}

// Nothing in random text is a fact, so the facts are the few lines that say what it is.
Recipe MailWithAttachments() {
  const Passage encoded = {210, {"`base64 76`\n"}};
  return {"high-entropy",
          kSucceeded,
          {{1, {R"(From: billing@carrier.example
To: accounts@shop.example
«Subject: Corrected customs forms for March»
MIME-Version: 1.0
Content-Type: multipart/mixed; boundary="part"

--part
Content-Disposition: attachment; «filename="customs-march.pdf"»
Content-Transfer-Encoding: base64

)"}},
           encoded,
           {1,
            {"\n--part\nContent-Disposition: attachment; "
             "«filename=\"duty-rates.xlsx\"»\nContent-Transfer-Encoding: base64\n\n"}},
           encoded,
           {1,
            {"\n--part\nContent-Type: text/plain\n\n«These replace the forms that we sent on "
             "Monday.»\n--part--\n"}}}};
}

Recipe CompressedArchive() { return {"binary", kSucceeded, {{1, {"\x1f\x8b\x08`bytes 32765`"}}}}; }

}  // namespace

std::vector<Recipe> DataRecipes() {
  return {OrdersAsJson(),        NodesAsMinifiedJson(), RequestsAsJsonLines(), DeploymentsAsYaml(),
          PodsAsTable(),         StockAsCsv(),          McpResult(),           MigrationGuide(),
          MailWithAttachments(), CompressedArchive()};
}

}  // namespace perch
