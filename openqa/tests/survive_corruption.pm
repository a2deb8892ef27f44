# A block of a blessed version's /usr goes bad. It can't be read, and the next boot is of the other slot.
use Mojo::Base 'FastIOV::Update', -signatures;
use testapi;

sub run ($self, @) {
    my ($old, $new) = ($self->this_version, $self->next_version);
    $self->stage('--retry');
    $self->type_line('systemctl reboot');
    $self->await_boot($new);
    $self->expect_slots('idle', "$new good", "$old good");

    my $last = '$(($(blockdev --getsize64 /dev/mapper/usr) / 4096 - 1))';
    $self->expect_refusal("dd if=/dev/urandom of=/dev/disk/by-partlabel/fastiov_$new bs=4K seek=$last count=1 oflag=direct; sync",
        "dd if=/dev/mapper/usr of=/dev/null bs=4K skip=$last iflag=direct", 'Input/output error');
    power('reset');
    $self->await_boot($old);
    $self->expect_text('the status', $self->output_of('fastiovctl update status'), "$new: a block of its /usr is corrupt");
    $self->expect_state_kept;
    return;
}

1;
