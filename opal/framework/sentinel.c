/* An empty library, which accelerator.c keeps at the end of the loader's list. */
extern const char opal_bookmark;
const char opal_bookmark = 0;
