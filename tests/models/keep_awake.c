// SPDX-License-Identifier: MIT
/*
 * Leaves PCI devices running through a suspend. The guest's root is on 9p, whose driver does not
 * survive a reset of its device.
 */
#include <linux/module.h>
#include <linux/pci.h>

static int __init keep_awake_init(void)
{
	struct pci_dev *device = NULL;

	for_each_pci_dev(device)
		dev_pm_syscore_device(&device->dev, true);
	return 0;
}

static void __exit keep_awake_exit(void)
{
}

module_init(keep_awake_init);
module_exit(keep_awake_exit);
MODULE_DESCRIPTION("Leaves PCI devices running through a suspend");
MODULE_LICENSE("Dual MIT/GPL");
