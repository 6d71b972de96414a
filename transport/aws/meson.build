transport_sources += files(
  'config/ini.c',
  'config/lookup.c',
  'config/text_file.c',
  'credential_chain.c',
  'credential_refresh.c',
  'fetch.c',
  'keys/keys.c',
  'settings.c',
  'sources/credential_process.c',
  'sources/credential_process_command.c',
  'sources/http_client.c',
)
