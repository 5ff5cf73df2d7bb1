#include "perch/v1/style_service.grpc.pb.h"
#include "policy/style/levels.h"
#include "supervisor/api/api_services.h"
#include "supervisor/api/calls.h"
#include "supervisor/sessions/chat_styles.h"
#include "supervisor/sessions/cluster_link.h"

namespace perch {
namespace {

using Context = grpc::CallbackServerContext;

class StyleService final : public v1::StyleService::CallbackService {
 public:
  explicit StyleService(Services& services) : services_(services), styles_(services) {}

  grpc::ServerUnaryReactor* GetStyleCatalogue(Context* context,
                                              const v1::GetStyleCatalogueRequest* request,
                                              v1::GetStyleCatalogueResponse* response) override {
    return Answer(services_.gate, context, request, services_.reads, [=, this](const Caller&) {
      const StyleTexts& texts = services_.style_texts();
      response->set_from_checkout(!services_.config().style.checkout.empty());
      response->set_error(ToValidUtf8(texts.status().message()));
      for (const v1::StyleLevel level : kStyleLevels) {
        if (texts.Compose(level, {}, v1::PROFILE_UNSPECIFIED).ok()) response->add_levels(level);
      }
      for (const auto& [name, text] : texts.skills()) {
        v1::Skill& skill = *response->add_skills();
        skill.set_name(ToValidUtf8(name));
        skill.set_description(ToValidUtf8(text.description));
      }
      return absl::OkStatus();
    });
  }

  grpc::ServerUnaryReactor* PreviewStyle(Context* context, const v1::PreviewStyleRequest* request,
                                         v1::PreviewStyleResponse* response) override {
    return Answer(services_.gate, context, request, services_.reads,
                  [=, this](const Caller&) -> absl::Status {
                    if (!v1::StyleLevel_IsValid(request->level()) ||
                        !v1::Profile_IsValid(request->profile())) {
                      return absl::InvalidArgumentError("the level or the profile is unknown");
                    }
                    const bool has_level = request->level() != v1::STYLE_LEVEL_UNSPECIFIED;
                    PERCH_ASSIGN_OR_RETURN(*response->mutable_text(),
                                           services_.style_texts().Compose(
                                               has_level ? request->level() : v1::STYLE_LEVEL_OFF,
                                               {request->skills().begin(), request->skills().end()},
                                               request->profile()));
                    return absl::OkStatus();
                  });
  }

  grpc::ServerUnaryReactor* GetChatStyle(Context* context, const v1::GetChatStyleRequest* request,
                                         v1::GetChatStyleResponse* response) override {
    return AnswerForTenant(
        services_.gate, context, request, services_.reads, response->mutable_style(),
        [=, this](const std::string& tenant) { return styles_.Get(tenant, request->chat()); });
  }

  grpc::ServerUnaryReactor* ChangeChatStyle(Context* context,
                                            const v1::ChangeChatStyleRequest* request,
                                            v1::ChangeChatStyleResponse* response) override {
    if (services_.cluster == nullptr) {
      return AnswerForTenant(
          services_.gate, context, request, services_.loop, response->mutable_style(),
          [=, this](const std::string& tenant) { return styles_.Change(tenant, *request); });
    }
    return AnswerForTenant(
        services_.gate, context, request, services_.cluster->waits(), response->mutable_style(),
        [=, this](const std::string& tenant) -> absl::StatusOr<v1::ChatStyle> {
          // First, since it checks the name.
          absl::StatusOr<v1::ChatStyle> style = styles_.Get(tenant, request->chat());
          PERCH_RETURN_IF_ERROR(style.status());
          PERCH_RETURN_IF_ERROR(services_.cluster->WithChatHere(
              tenant, request->chat(), [&] { style = styles_.Change(tenant, *request); }));
          return style;
        });
  }

  grpc::ServerUnaryReactor* ListChatStyles(Context* context,
                                           const v1::ListChatStylesRequest* request,
                                           v1::ListChatStylesResponse* response) override {
    return AnswerForTenant(
        services_.gate, context, request, services_.reads, response,
        [=, this](const std::string& tenant) { return styles_.List(tenant, *request); });
  }

 private:
  Services& services_;
  const ChatStyles styles_;
};

}  // namespace

std::shared_ptr<grpc::Service> MakeStyleService(Services& services) {
  return std::make_shared<StyleService>(services);
}

}  // namespace perch
