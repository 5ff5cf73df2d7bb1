#include "supervisor/api/scrape.h"

namespace perch {

std::string Scrape(Services&, SessionManager&) { return ""; }

}  // namespace perch
