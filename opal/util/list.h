/* An intrusive, circular, doubly linked list. The head is a link like any other. */
#ifndef OPAL_UTIL_LIST_H
#define OPAL_UTIL_LIST_H

#include "opal/util/base.h"

typedef struct opal_list {
    struct opal_list *next, *prev;
} opal_list;

#define OPAL_LIST_INIT(head)                                                                       \
    {                                                                                              \
        &(head), &(head)                                                                           \
    }

/* Visits each item, first to last. The body may remove the current item and no other. */
#define OPAL_LIST_EACH(item, head, type, member)                                                   \
    for (type *item = OPAL_CONTAINER((head)->next, type, member), *item##_next;                    \
         (opal_list *)((char *)(item) + offsetof(type, member)) != (head) &&                       \
         (item##_next = OPAL_CONTAINER((item)->member.next, type, member), true);                  \
         (item) = item##_next)

static inline void opal_list_init(opal_list *head)
{
    head->next = head->prev = head;
}

static inline bool opal_list_empty(const opal_list *head)
{
    return head->next == head;
}

static inline void opal_list_append(opal_list *head, opal_list *link)
{
    link->next = head;
    link->prev = head->prev;
    head->prev->next = link;
    head->prev = link;
}

/* Leaves the link as an empty list, so removing it again does nothing. */
static inline void opal_list_remove(opal_list *link)
{
    link->prev->next = link->next;
    link->next->prev = link->prev;
    opal_list_init(link);
}

#endif
