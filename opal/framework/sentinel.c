/* An empty library, which accelerator.c keeps at the end of the loader's list. */
extern const char opal_link_map_sentinel;
const char opal_link_map_sentinel = 0;
